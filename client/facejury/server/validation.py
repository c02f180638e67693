"""Validates a repository in a separate Triton process, before it receives traffic."""

from facejury.client import Client
from facejury.errors import MissingDependency
from facejury.model_config.repository import Repository
from facejury.release import Release, Target, generate_probes
from facejury.server.context import ServerContext
from facejury.server.ensemble_check import REQUEST_TIMEOUT_SECONDS, check_ensemble
from facejury.server.listener import configure_listener
from facejury.server.process import TritonProcess

MIN_ENSEMBLE_TRITON_VERSION = (2, 69)  # NVIDIA's container 26.05, the first with all fixes for fan-out ensembles


def validate_repository(repository: Repository, context: ServerContext) -> None:
    """Serve `repository` on a private port, and raise unless it reproduces its reference scores."""
    manifest, listener = repository.manifest, configure_listener(context.workspace.root)
    process = TritonProcess(context.triton, repository.root, listener, context.shutdown)
    process.start()
    try:
        if repository.target == Target.TENSORRT and (version := process.get_version()) < MIN_ENSEMBLE_TRITON_VERSION:
            raise MissingDependency(
                "Triton {}.{} crashes on this ensemble when a deadline expires or a step fails. ".format(*version)
                + "Use NVIDIA's container 26.05 or later, or the cpu target."
            )
        with Client(listener.address, REQUEST_TIMEOUT_SECONDS) as client:
            crops = generate_probes(manifest.face_size)
            verdicts = [client.check_face(crop, request_id=context.probe_id) for crop in crops]
        manifest.verify_verdicts(repository.target, verdicts)
        if repository.target == Target.TENSORRT:
            check_ensemble(Release.open(repository.release_directory), listener.address, context.probe_id)
    finally:
        process.stop(drain=False)

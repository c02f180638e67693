"""Assembles a supervised Triton server from a release or a repository."""

import logging
import secrets
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from facejury._utils.http_server import serve_http
from facejury.inference.face_detection import get_model_path
from facejury.model_config.repository import Repository
from facejury.release import Release, Target
from facejury.server import shared_memory
from facejury.server.context import ServerContext
from facejury.server.installation import prepare_triton
from facejury.server.listener import configure_listener
from facejury.server.metrics_exporter import MetricsExporter
from facejury.server.rollout import Rollout
from facejury.server.settings import Settings
from facejury.server.staging import stage_models
from facejury.server.supervisor import Supervisor
from facejury.server.telemetry import METRICS_DIRECTORY, prepare_telemetry
from facejury.server.validation import validate_repository
from facejury.server.workspace import Workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    address: str
    metrics_address: str
    supervisor: Supervisor
    rollout: Rollout
    executor: ThreadPoolExecutor
    """Runs background tasks, which must return at shutdown."""
    supervisor_task: Future[None]
    """Fails if Triton can't be restarted."""


@contextmanager
def serve(models: Release | Repository, settings: Settings | None = None) -> Iterator[Server]:
    """Start Triton, and yield once it has reproduced the release's reference scores.

    The default `settings` listen on free loopback ports.
    """
    settings = settings or Settings()
    with ExitStack() as stack:
        workspace = Workspace(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="facejury-"))))

        # These steps fail on invalid options, so they precede the slow installation of the worker environment.
        get_model_path()
        probe_id = secrets.token_hex(16)
        telemetry_variables = prepare_telemetry(workspace.root, probe_id, settings.decision_log)
        exporter = MetricsExporter(workspace.root / METRICS_DIRECTORY)
        metrics_address = stack.enter_context(
            serve_http(settings.effective_metrics_host, settings.metrics_port, exporter.create_handler())
        )
        listener = configure_listener(
            workspace.root, settings.host, settings.grpc_port, settings.tls, settings.max_connection_age
        )

        context = ServerContext(settings, workspace, prepare_triton(workspace.root, telemetry_variables), probe_id)
        if problem := shared_memory.find_capacity_problem():
            logger.warning(problem)
        repository = stage_models(models, workspace.active_repository, workspace, settings)
        if repository.target == Target.TENSORRT:  # a CPU model verifies its own scores as it loads
            validate_repository(repository, context)
        supervisor = Supervisor(context, repository, listener)
        supervisor.start()
        stack.callback(supervisor.stop)
        if problem := shared_memory.find_permission_problem(supervisor.process.pid):
            logger.warning(problem)
        executor = stack.enter_context(ThreadPoolExecutor())
        stack.callback(context.shutdown.set)
        rollout = Rollout(context, supervisor)
        stack.enter_context(exporter.attach(supervisor, rollout))
        yield Server(listener.address, metrics_address, supervisor, rollout, executor, executor.submit(supervisor.run))

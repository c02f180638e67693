"""Activates a new release, or rolls back to an old one, while Triton serves."""

import logging
import threading
import time
from collections import Counter
from enum import StrEnum

import grpc

from facejury import protocol
from facejury.errors import FacejuryError
from facejury.model_config.repository import Repository, add_models, switch_configs
from facejury.release import Release
from facejury.server.context import ServerContext
from facejury.server.release_source import ReleaseSource
from facejury.server.staging import get_revision, stage_models
from facejury.server.supervisor import Supervisor
from facejury.server.validation import validate_repository

_POLL_INTERVAL_SECONDS = 0.5
_ACTIVATION_TIMEOUT_SECONDS = 120
_STEP_DRAIN_SECONDS = 5  # for requests that entered the old ensemble to leave its steps

logger = logging.getLogger(__name__)


class RolloutOutcome(StrEnum):
    """The values are metric labels, so they must not change."""

    LIVE = "live"
    REFUSED = "refused"
    PENDING = "pending"
    """Validated and switched, but not loaded in time. It is also counted as live once Triton has loaded it."""


class Rollout:
    def __init__(self, context: ServerContext, supervisor: Supervisor) -> None:
        self._context, self._supervisor = context, supervisor
        self._reload_requested = threading.Event()
        self._previous_release_name = supervisor.repository.manifest.name
        self.confirmed_repository = supervisor.repository
        """The last repository that every endpoint was seen to serve."""
        self.outcome_counts = Counter(dict.fromkeys(RolloutOutcome, 0))

    def request_reload(self) -> None:
        """Make `watch_release` read its source again, even if it has not changed."""
        self._reload_requested.set()

    def watch_release(self, source: ReleaseSource) -> None:
        """Switch to the contents of `source` whenever they change, until shutdown."""
        while not self._context.shutdown.wait(_POLL_INTERVAL_SECONDS):
            if source.poll_for_change() or self._reload_requested.is_set():
                self._reload_requested.clear()
                try:
                    self.switch_release(source.read_models())
                except Exception as error:  # whatever the cause, the active release must keep serving
                    self.outcome_counts[RolloutOutcome.REFUSED] += 1
                    logger.error("Refused the new release: %s", error)
            elif self._is_pending and self._confirm_switch():
                self._remove_unused_files()

    def switch_release(self, models: Release | Repository) -> None:
        """Validate and activate `models`. If validation fails, this raises and the active release is unchanged."""
        context, active = self._context, self.confirmed_repository
        try:
            candidate = stage_models(
                models, context.workspace.candidate_repository, context.workspace, context.settings
            )
            if _get_repository_revision(candidate) == _get_repository_revision(active) and not self._is_pending:
                return
            if candidate.target != active.target:
                raise FacejuryError(f"Moving from the {active.target} target to {candidate.target} needs a restart.")
            validate_repository(candidate, context)
            self._activate_repository(candidate)
            self._wait_for_switch()
        finally:
            self._remove_unused_files()

    @property
    def _is_pending(self) -> bool:
        return self._supervisor.repository is not self.confirmed_repository

    def _activate_repository(self, candidate: Repository) -> None:
        supervisor, active_root = self._supervisor, self._supervisor.repository.root
        add_models(candidate.root, active_root)
        supervisor.process.wait_for_models(candidate.configs)
        with supervisor.update_lock:
            switch_configs(candidate.root, active_root)
            supervisor.repository = Repository.open(active_root)

    def _wait_for_switch(self) -> None:
        deadline = time.monotonic() + _ACTIVATION_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not self._context.shutdown.wait(0.1):
            if self._confirm_switch():
                return
        self.outcome_counts[RolloutOutcome.PENDING] += 1
        logger.error(
            "Release %s is pending: it passed validation, but Triton has not loaded it for every model. It may go live "
            "at any time, and at Triton's next restart at the latest. SIGHUP retries it.",
            self._supervisor.repository.manifest.name,
        )

    def _confirm_switch(self) -> bool:
        """Record the switch as live if every endpoint has it. Unlike a probe, the query succeeds under overload."""
        repository, process = self._supervisor.repository, self._supervisor.process
        try:
            revisions = {get_revision(process.get_model_config(endpoint.model)) for endpoint in repository.endpoints}
        except grpc.RpcError:
            return False
        if revisions != {_get_repository_revision(repository)}:
            return False
        self._previous_release_name = self.confirmed_repository.manifest.name
        self.confirmed_repository, manifest = repository, repository.manifest
        self.outcome_counts[RolloutOutcome.LIVE] += 1
        logger.info("Release %s is live. Its face size is %d px.", manifest.name, manifest.face_size)
        return True

    def _remove_unused_files(self) -> None:
        """Remove the steps and releases that no request can use. A failure does not change a rollout's outcome."""
        if self._is_pending:  # each endpoint may still use either release
            return
        active, workspace = self.confirmed_repository, self._context.workspace
        try:
            if unused_directories := [path for path in active.root.iterdir() if path.name not in active.configs]:
                self._context.shutdown.wait(_STEP_DRAIN_SECONDS)
                for directory in unused_directories:
                    workspace.remove_model(directory)
            workspace.prune_releases({self._previous_release_name, active.manifest.name})
        except OSError as error:
            logger.warning("Can't remove an unused release: %s", error)


def _get_repository_revision(repository: Repository) -> str:
    return get_revision(repository.configs[protocol.PHOTO_MODEL])

"""The state that a server's components share."""

import threading
from dataclasses import dataclass, field

from facejury.server.installation import TritonInstallation
from facejury.server.settings import Settings
from facejury.server.workspace import Workspace


@dataclass(frozen=True)
class ServerContext:
    settings: Settings
    workspace: Workspace
    triton: TritonInstallation
    probe_id: str
    """The secret request ID of the launcher's own requests, which telemetry excludes."""
    shutdown: threading.Event = field(default_factory=threading.Event)
    """Set when the server stops. Every loop and wait ends on it."""

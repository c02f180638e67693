"""Tells a login gateway, in milliseconds, whether a selfie is a deepfake."""

from facejury.client import AsyncClient, Client
from facejury.errors import (
    FacejuryError,
    InvalidInput,
    InvalidRelease,
    MissingDependency,
    Overloaded,
    Timeout,
    Unavailable,
)
from facejury.explanation import Explanation
from facejury.tls import Tls
from facejury.verdict import Box, Decision, Frame, Reason, Verdict

__all__ = [
    "AsyncClient",
    "Box",
    "Client",
    "Decision",
    "Explanation",
    "FacejuryError",
    "Frame",
    "InvalidInput",
    "InvalidRelease",
    "MissingDependency",
    "Overloaded",
    "Reason",
    "Timeout",
    "Tls",
    "Unavailable",
    "Verdict",
]

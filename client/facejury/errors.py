"""The exception hierarchy. No exception ever means `accept`."""


class FacejuryError(Exception):
    """The base class of every error: no verdict was produced."""


class Unavailable(FacejuryError):
    """The server is unreachable or not ready."""


class Overloaded(FacejuryError):
    """The server rejected the request because its queue is full."""


class Timeout(FacejuryError):
    """No response arrived before the deadline."""


class InvalidInput(FacejuryError, ValueError):
    """An argument is invalid, such as a missing file or a crop of the wrong shape. A bad photo gets a verdict."""


class InvalidRelease(FacejuryError):
    """A release is missing, corrupt or in a newer format, or does not reproduce its reference scores."""


class MissingDependency(FacejuryError, ImportError):
    """A package, program or model that this feature requires is not installed."""

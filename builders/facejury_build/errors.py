"""Build errors."""

from facejury.errors import FacejuryError


class BuildError(FacejuryError):
    """The build cannot continue, for a reason that the user can fix."""


class ValidationFailedError(BuildError):
    """The release failed a validation check and must not be published."""

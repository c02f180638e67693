"""Errors for missing optional packages, which name the extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from facejury.errors import MissingDependency


def create_missing_extra_error(dependency: str, extra: str) -> MissingDependency:
    return MissingDependency(f"This needs {dependency}. Run: pip install 'facejury[{extra}]'")


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block into a `MissingDependency` that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise create_missing_extra_error(str(error.name), extra) from error

"""Listing, reading and identifying input files, and locating the cache directory."""

import os
from pathlib import Path

from facejury._utils.extras import require_extra
from facejury.errors import InvalidInput
from facejury.limits import MAX_BYTES

_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}
_TEXT_SUFFIXES = {".aae", ".csv", ".html", ".json", ".jsonl", ".log", ".md", ".toml", ".tsv", ".txt", ".xmp"}
_MOV_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_STILL_IMAGE_BRANDS = (b"hei", b"hev", b"mif", b"msf", b"avif", b"avis")  # HEIC and AVIF use MP4's container format
_MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"
_MAX_QUOTED_PATH_LENGTH = 255  # characters; too few to encode a face


class SeededFiles(list[bytes]):
    """A clip's files with the sampling `seed` to replay. It exists only in process, so no sender can choose a seed."""

    def __init__(self, files: list[bytes], seed: str) -> None:
        super().__init__(files)
        self.seed = seed


def list_files(
    directory: str | os.PathLike[str], *, strict: bool = True, _ancestors: tuple[Path, ...] = ()
) -> list[str]:
    """List the files under `directory` recursively, sorted by name, except hidden, system and text files.

    A directory that can't be listed raises if `strict`, and is otherwise included as if it were a file.
    """
    resolved = Path(directory).resolve()
    if resolved in _ancestors:  # a symlink cycle
        return []
    try:
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=lambda entry: entry.name)
    except OSError as error:
        if not strict:
            return [os.fspath(directory)]
        raise InvalidInput(f"Can't read {os.fspath(directory)}: {error.strerror}.") from error
    paths: list[str] = []
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILE_NAMES:
            continue
        if is_directory(entry.path):
            paths += list_files(entry.path, strict=strict, _ancestors=(*_ancestors, resolved))
        elif (entry.is_symlink() or entry.is_file()) and not _is_text_file(Path(entry)):
            paths.append(entry.path)
    return paths


def is_directory(path: str) -> bool:
    """Return False for a path that can't be inspected. Before Python 3.14, `Path.is_dir` raises for some."""
    return os.path.isdir(path)  # noqa: PTH112


def read_file(path: str | os.PathLike[str]) -> bytes:
    """Read at most `MAX_BYTES + 1` bytes, which is enough to detect an oversized file."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size or MAX_BYTES  # a pipe reports a size of 0
            return file.read(min(size, MAX_BYTES) + 1)
    except OSError as error:
        cause = error.strerror
    except ValueError:  # a null character, or text that the file system can't encode
        cause = "Invalid file name"
    # Raised outside the handlers, because their exceptions contain `path`, which may be an encoded photo.
    name = os.fsdecode(path)
    if len(name) > _MAX_QUOTED_PATH_LENGTH or name.startswith("data:") or "\0" in name:
        raise InvalidInput(
            f"Can't read a path of {len(name):,} characters: {cause}. A str is a path; pass file contents as bytes, "
            "and decode base64 first."
        )
    raise InvalidInput(f"Can't read {name}: {cause}.")


def get_cache_directory() -> Path:
    """Return facejury's directory in `XDG_CACHE_HOME`, or else in the platform's user cache directory."""
    with require_extra("local"):  # the bare client imports this module, and has no platformdirs
        import platformdirs

    return platformdirs.user_cache_path("facejury", appauthor=False)


def detect_clip_format(data: bytes) -> str | None:
    """Return FFmpeg's name for the container format of `data`, or None if it is not a supported video container."""
    if data[4:8] in _MOV_BOX_TYPES and not data[8:12].startswith(_STILL_IMAGE_BRANDS):
        return "mov"
    return "matroska" if data.startswith(_MATROSKA_SIGNATURE) else None


def _is_text_file(path: Path) -> bool:
    """Check both the suffix and the content: every supported image format has a zero byte in its header."""
    if path.suffix.lower() not in _TEXT_SUFFIXES or not (os.access(path, os.R_OK) and path.is_file()):
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(64)

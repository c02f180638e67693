"""Check photos and clips. Exits 0 if all are accepted, 1 if any is not, and 2 on an error."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from facejury._utils.console import show_verdicts, track_progress
from facejury._utils.files import detect_clip_format, is_directory, list_files, read_file
from facejury._utils.parallel import ordered_map
from facejury.cli.arguments import add_backend_arguments, open_client
from facejury.client import Client
from facejury.errors import FacejuryError, InvalidInput, Overloaded, Timeout
from facejury.verdict import Decision, Reason, Verdict

_CHECK_FAILED_REASON = "check_failed"  # not a `Reason`, since a client raises instead
_UNKNOWN_RELEASE = "unknown"


class _CheckResult(NamedTuple):
    source: str
    verdict: Verdict
    has_error: bool = False

    @property
    def exit_code(self) -> int:
        return 2 if self.has_error else int(not self.verdict.accepted)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a photo, a clip, or a directory of them")
    parser.add_argument(
        "--burst", action="store_true", help="treat the photos as frames of one login, with one verdict"
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each input, in order")
    parser.add_argument("--seed", help="replay the frame sampling of a clip's verdict, in this process")
    add_backend_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if options.seed is not None and options.server is not None:
        raise InvalidInput("--seed can't be combined with --server, which draws its own.")
    files = _expand_paths(options.paths)
    rows, exit_code = [], 0
    results: Iterable[_CheckResult]
    with open_client(options) as client:
        if options.burst:
            results = [_CheckResult(" ".join(options.paths), client.check_clip([*files], seed=options.seed))]
        else:
            check_file = partial(_check_file, client, options.seed)
            results = track_progress(ordered_map(check_file, files), "Checking", len(files))
        for result in results:
            exit_code = max(exit_code, result.exit_code)
            if options.json:
                print(json.dumps({"source": result.source, **result.verdict.to_dict()}), flush=True)
            else:
                rows.append((result.source, result.verdict))
    if rows:
        show_verdicts(rows)
    return exit_code


def _expand_paths(paths: Sequence[str]) -> list[str]:
    """Replace each directory with the files under it. A missing path is an error here only if all are missing."""
    if not any(map(os.path.exists, paths)):
        read_file(paths[0])  # raises, with the cause
    files = [file for path in paths for file in (list_files(path, strict=False) if is_directory(path) else [path])]
    if not files:
        raise InvalidInput(f"Found no photos in {', '.join(paths)}.")
    return files


def _check_file(client: Client, seed: str | None, path: str) -> _CheckResult:
    """Check a photo or a clip. An error gives an `unscorable` verdict, so that the other files are still checked."""
    content = None
    try:
        content = read_file(path)
        is_clip = detect_clip_format(content)
        return _CheckResult(path, client.check_clip(content, seed=seed) if is_clip else client.check(content))
    except FacejuryError as error:
        # The empty check raises if the server is down, which ends the command. A busy server isn't asked again.
        release = _UNKNOWN_RELEASE if isinstance(error, Timeout | Overloaded) else client.check(b"").release
        print(f"facejury: {error}" if content is None else f"facejury: {path}: {error}", file=sys.stderr)
        reasons = (Reason.UNREADABLE if content is None else _CHECK_FAILED_REASON,)
        verdict = Verdict(decision=Decision.UNSCORABLE, reasons=reasons, release=release, sha256=None)
        return _CheckResult(path, verdict, has_error=True)

"""The `facejury` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version

from facejury.cli import calibrate, check, doctor, evaluate, explain, health, serve, ui
from facejury.errors import FacejuryError

_ERROR_EXIT_CODE = 2
_INTERRUPTED_EXIT_CODE = 130

_EXAMPLES = """examples:
  facejury check selfie.jpg                          check one photo, in this process
  facejury check login.mp4                           check a short clip
  facejury explain selfie.jpg                        show each detector's contribution and a heat map
  facejury ui                                        check photos and the webcam on a local page
  facejury serve                                     start Triton on 127.0.0.1:8001
  facejury check photos/ --server 127.0.0.1:8001     check a directory on that server
  facejury evaluate data/ --output audit/            audit the release on data/real and data/fake
  facejury doctor                                    list what this machine can run
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="facejury",
        description="Tells whether a selfie is a deepfake.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"facejury {version('facejury')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (check, explain, ui, serve, health, doctor, evaluate, calibrate):
        name, summary = command.__name__.rpartition(".")[2], command.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    options = parser.parse_args(arguments)
    return run_command(lambda: options.run(options))


def run_command(command: Callable[[], int]) -> int:
    """Run `command` and return its exit code. An expected error prints one line to standard error, and exits 2."""
    warnings.filterwarnings("ignore", module="PIL")  # the verdict reports what is wrong with a photo
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an unencodable file name must not abort the command
    try:
        return command()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        return _ERROR_EXIT_CODE
    except (FacejuryError, OSError) as error:
        print(f"facejury: {error}", file=sys.stderr)
        return _ERROR_EXIT_CODE
    except Exception:  # Python would exit 1, which here means that a photo was not accepted
        traceback.print_exc()
        return _ERROR_EXIT_CODE
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE

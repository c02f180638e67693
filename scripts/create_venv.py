"""Create `.venv` with the Python in `.python-version`, from conda-forge if that version is not installed.

`make` runs this in a bootstrap environment that has uv and py-rattler.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from conda_install import install_packages

CHECKOUT = Path(__file__).resolve().parents[1]


def find_python(version: str) -> str | None:
    command = [find_uv_bin(), "python", "find", "--system", version]
    result = subprocess.run(command, capture_output=True, text=True)
    return None if result.returncode else result.stdout.strip()


async def install_python(version: str) -> str:
    prefix = CHECKOUT / f"build/python{version}"
    print(f"Installing Python {version} from conda-forge into {prefix}", file=sys.stderr)
    await install_packages(prefix, f"python={version}")
    return str(prefix / "bin/python")


def main() -> int:
    version = (CHECKOUT / ".python-version").read_text().strip()
    python = find_python(version) or asyncio.run(install_python(version))
    # --seed adds pip, so that the manual's `pip install` commands work in this environment.
    return subprocess.call(
        [find_uv_bin(), "venv", "--quiet", "--clear", "--seed", "--python", python, CHECKOUT / ".venv"]
    )


if __name__ == "__main__":
    sys.exit(main())

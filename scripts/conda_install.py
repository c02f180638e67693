"""Install packages from conda-forge: `conda_install.py PREFIX PACKAGE...`. `make` runs this with py-rattler."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install_packages(prefix: Path, *specifiers: str) -> None:
    records = await rattler.solve(["conda-forge"], specifiers, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix)


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]).absolute(), *sys.argv[2:]))

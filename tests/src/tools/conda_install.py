"""Installs conda-forge packages. Usage: conda_install.py PREFIX HOME DOWNLOADS SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found, unused-ignore]


async def main(prefix: str, home: str, downloads: str, *specs: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=Path(downloads, "packages"),
        alternative_target_prefix=home,
    )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    # The installer's threads can abort an interpreter that is shutting down.
    os._exit(0)

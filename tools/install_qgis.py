"""Finds QGIS, or installs it from conda-forge, and writes launchers for it into `.qgis/bin`."""

import asyncio
import shlex
import shutil
import subprocess
from pathlib import Path

import rattler

ROOT = Path(__file__).parents[1]
HOME = ROOT / ".qgis"
PINS = Path(__file__).with_name("qgis-pins.txt")
SUITABLE = "from qgis.core import Qgis; assert Qgis.versionInt() >= 34000"


def launcher(prefix: Path, program: str) -> str:
    """A script that runs one of QGIS's programs in the environment that it was built for."""
    return f"""#!/usr/bin/env bash
prefix={shlex.quote(str(prefix))}
if [ -d "$prefix/conda-meta" ]; then
    export CONDA_PREFIX="$prefix" PATH="$prefix/bin:$PATH"
    for script in "$prefix"/etc/conda/activate.d/*.sh; do . "$script" >/dev/null; done
fi
export PYTHONPATH="$prefix/share/qgis/python:$prefix/share/qgis/python/plugins"
exec "$prefix/bin/{program}" "$@"
"""


def is_suitable(prefix: Path) -> bool:
    check = ["bash", "-c", launcher(prefix, "python3"), "python3", "-c", SUITABLE]
    return subprocess.run(check, capture_output=True).returncode == 0


async def install(prefix: Path) -> None:
    pins = [line for line in PINS.read_text().splitlines() if not line.startswith("#")]
    packages = await rattler.solve(
        ["conda-forge"], ["qgis"], constraints=pins, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix, show_progress=False)


def main() -> None:
    found = shutil.which("qgis_process")
    prefix = Path(found).parents[1] if found else None
    if prefix is None or prefix == HOME or not is_suitable(prefix):
        prefix = HOME / "env"
        print(f"Installing QGIS from conda-forge into {prefix}")
        asyncio.run(install(prefix))
        if not is_suitable(prefix):
            raise SystemExit(f"The QGIS in {prefix} does not start. Delete {HOME}, and try again.")
    (HOME / "bin").mkdir(parents=True, exist_ok=True)
    for program in ("python3", "qgis", "qgis_process"):
        path = HOME / "bin" / program
        path.write_text(launcher(prefix, program))
        path.chmod(0o755)


if __name__ == "__main__":
    main()

"""Runs the plugin's tests in Debian's QGIS 3.44, the long-term release. Arguments go to pytest."""

import os
import shlex
import subprocess
import sys

from tools.debian import HOST, ROOT, Debian, write_script

PACKAGES = ("qgis", "python3-qgis", "fonts-dejavu-core", "fonts-noto-core")
BIN = ROOT / "build" / "qgis-ltr"
VERSION = "QGIS 3.44."


def main() -> None:
    debian = Debian("sid")
    debian.install(*PACKAGES)
    plugins = "PYTHONPATH=/usr/share/qgis/python:/usr/share/qgis/python/plugins"
    for program in ("python3", "qgis", "qgis_process"):
        debian.write_launcher(BIN / program, "env", plugins, f"/usr/bin/{program}")
    found = subprocess.run([BIN / "qgis", "--version"], capture_output=True, text=True).stdout
    if not found.startswith(VERSION):
        raise SystemExit(f"Debian sid no longer has {VERSION}x. It has: {found}")
    print(found, flush=True)
    # The engine is the checkout's own, and so runs outside.
    outside = f'exec unshare --root={HOST} --wd="$PWD" {shlex.quote(sys.executable)} "$@"'
    engine = write_script(BIN / "engine-python", outside)
    variables = os.environ | {"EGARSA_QGIS": str(BIN), "EGARSA_PYTHON": str(engine), "OMP_NUM_THREADS": "1"}
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "--numprocesses=2",
        "--dist=loadgroup",
        *(sys.argv[1:] or ["tests/plugin"]),
    ]
    sys.exit(subprocess.run(pytest, env=variables).returncode)


if __name__ == "__main__":
    main()

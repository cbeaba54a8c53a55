"""A release of Debian in a folder of `build/`, for the checks that need a newer Wine or QGIS. It needs root."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# These keep their paths inside, so that a test and its programs mean the same files. Real data may lie beside the
# checkout.
SHARED = ("/dev", "/proc", "/sys", "/etc/ssl/certs", tempfile.gettempdir(), str(ROOT.parent), sys.base_prefix)
# The whole of this system is here too, for programs that have to run outside.
HOST = "/host"


class Debian:
    def __init__(self, suite: str) -> None:
        self.suite = suite
        self.folder = ROOT / "build" / f"debian-{suite}"

    def install(self, *packages: str) -> None:
        """Does only what an earlier call left undone."""
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            raise SystemExit("This check needs root, on Debian or Ubuntu.")
        if not shutil.which("debootstrap"):
            subprocess.run("apt-get update && apt-get install -y debootstrap", shell=True, check=True)
        if not (bootstrapped := self.folder / ".bootstrapped").exists():
            subprocess.run(["debootstrap", "--variant=minbase", self.suite, self.folder], check=True)
            bootstrapped.touch()
        # A package must not write into the shared folders, so these are not mounted yet. The index of sid expires
        # within days, and a mirror's may be older. Its signature is still checked.
        apt = "mount -t proc proc /proc && apt-get update -o Acquire::Check-Valid-Until=false"
        apt += f" && apt-get install -y --no-install-recommends {shlex.join(packages)}"
        quiet = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8", "TMPDIR": "/tmp"}
        subprocess.run(
            ["unshare", "--mount", "chroot", self.folder, "sh", "-c", apt], env=os.environ | quiet, check=True
        )

    def write_launcher(self, path: Path, *command: str) -> Path:
        """A script that runs the command inside. Its mounts are its own, and end with it."""
        inside = shlex.quote(str(self.folder))
        # Debian has its own /usr.
        mounts = [(source, source) for source in SHARED if source not in ("/", "/usr")]
        mounts += [(str(ROOT), str(ROOT)), ("/", HOST)]
        steps = [
            f"mount --mkdir --rbind {shlex.quote(source)} {inside}{shlex.quote(target)}" for source, target in mounts
        ]
        steps.append(f'exec unshare --root={inside} --wd="$PWD" {shlex.join(command)} "$@"')
        return write_script(path, f'exec unshare --mount sh -ec {shlex.quote("; ".join(steps))} sh "$@"')


def write_script(path: Path, line: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n", "utf-8")
    path.chmod(0o755)
    return path

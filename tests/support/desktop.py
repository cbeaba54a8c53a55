"""Runs a scenario in QGIS Desktop on a virtual screen, with the plugin loaded as QGIS itself loads it."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tools.scratch_qgis import BIN

SCRIPTS = Path(__file__).parents[1] / "plugin"
# QGIS would fetch its news, and fonts.
NO_NEWS = "[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\nhttpsfeedqgisorg\\disabled=true\n"
NO_FONTS = "[fonts]\ndownloadMissingFonts=false\n"


def program(name):
    """A program that a test needs. Only outside CI may it be missing."""
    if not (path := shutil.which(name)):
        assert not os.environ.get("CI") or os.name == "nt", f"CI must have {name}"
        pytest.skip(f"{name} is not installed")
    return path


@contextmanager
def virtual_screen():
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1366x768x24", "-dpi", "96", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield {"DISPLAY": f":{server.stdout.readline().strip()}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()


def in_desktop(qgis, scenario, timeout_s=600, **settings):
    with tempfile.TemporaryDirectory() as folder, virtual_screen() as screen:
        outcome, starter, defaults = (Path(folder, name) for name in ("outcome.json", "start.py", "defaults.ini"))
        arguments = scenario, json.dumps(settings, default=str), str(outcome)
        starter.write_text(
            f"import sys\nsys.path.append({str(SCRIPTS)!r})\nfrom scenarios.running import start\nstart{arguments!r}"
        )
        defaults.write_text(f"{NO_NEWS}{NO_FONTS}[UI]\nUITheme={os.environ.get('EGARSA_THEME', 'default')}\n")
        command = [BIN / "qgis", "--nologo", "--noversioncheck", "--globalsettingsfile", defaults, "--code", starter]
        done = subprocess.run(
            command, env=qgis.environment() | screen, capture_output=True, text=True, timeout=timeout_s
        )
        assert outcome.exists(), done.stderr + done.stdout
        seen = json.loads(outcome.read_text())
    assert not seen["faults"], "\n".join(seen["faults"])
    assert done.returncode == 0, done.stderr + done.stdout
    return seen["result"]

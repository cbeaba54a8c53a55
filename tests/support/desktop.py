"""Runs a scenario in QGIS Desktop, with the plugin loaded as QGIS itself loads it."""

import json
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "plugin" / "in_desktop.py"


def in_desktop(qgis, scenario, **settings):
    with tempfile.TemporaryDirectory() as folder:
        outcome, starter = Path(folder, "outcome.json"), Path(folder, "start.py")
        starter.write_text(
            f"import runpy\nrunpy.run_path({str(SCRIPT)!r})['start']({scenario!r}, "
            f"{json.dumps(settings, default=str)!r}, {str(outcome)!r})"
        )
        done = qgis.run("qgis", "--nologo", "--noversioncheck", "--code", starter, capture_output=True, timeout=600)
        assert outcome.exists(), done.stderr
        seen = json.loads(outcome.read_text())
    assert not seen["faults"], "\n".join(seen["faults"])
    assert done.returncode == 0, done.stderr
    return seen["result"]

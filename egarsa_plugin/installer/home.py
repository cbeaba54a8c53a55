"""Where the engine is."""

from __future__ import annotations

import configparser
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.PyQt.QtCore import QStandardPaths

PLUGIN = Path(__file__).parents[1]
# The name of both the Processing setting and the environment variable.
PYTHON_SETTING = "EGARSA_PYTHON"
# Written last by an install, so that only a whole one counts.
RECEIPT = "engine.json"


@cache
def plugin_version() -> str:
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(PLUGIN / "metadata.txt", "utf-8")
    return metadata["general"]["version"]


def home() -> Path:
    """Outside the plugin's folder and the QGIS profile, which upgrades replace and Windows may roam."""
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(os.environ.get("EGARSA_HOME") or Path(data, "egarsa")).expanduser().absolute()


def installed() -> dict[str, Any] | None:
    """The receipt: `python`, `version` and `with_model`."""
    try:
        receipt = json.loads((home() / RECEIPT).read_text("utf-8"))
    except (OSError, ValueError):
        return None
    return receipt if Path(receipt["python"]).is_file() else None


def chosen_python() -> str:
    return os.environ.get(PYTHON_SETTING) or ProcessingConfig.getSetting(PYTHON_SETTING) or ""


def choose_python(python: str) -> None:
    ProcessingConfig.setSettingValue(PYTHON_SETTING, python)


def engine_python() -> str | None:
    """Never `sys.executable`: on Windows and macOS that is QGIS itself."""
    python = chosen_python() or (installed() or {}).get("python")
    return python if python and Path(python).is_file() else None

"""A real QGIS with a scratch profile that holds the built plugin, for the demo and the tests."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from tools.package import TOP

# The folder with the launchers of QGIS's programs.
BIN = Path(os.environ.get("EGARSA_QGIS") or Path(__file__).parents[1] / ".qgis" / "bin")


class ScratchQgis:
    def __init__(self, folder: Path, plugin_zip: Path) -> None:
        self.folder = folder
        self.plugins = folder / "profiles" / "default" / "python" / "plugins"
        with zipfile.ZipFile(plugin_zip) as archive:
            archive.extractall(self.plugins)
        folder.chmod(0o700)
        self.run("qgis_process", "plugins", "enable", TOP, check=True, capture_output=True)

    def environment(self) -> dict[str, str]:
        own = {"QGIS_CUSTOM_CONFIG_PATH": str(self.folder), "XDG_RUNTIME_DIR": str(self.folder)}
        own["EGARSA_HOME"] = str(self.folder / "engine's home")
        return {"EGARSA_PYTHON": sys.executable, **os.environ, "QT_QPA_PLATFORM": "offscreen", **own}

    def run(self, program: str, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return subprocess.run([BIN / program, *map(str, arguments)], env=self.environment(), text=True, **options)

    def algorithm(self, name: str, parameters: dict[str, object], **options: Any) -> subprocess.CompletedProcess[str]:
        values = [f"{key}={value}" for key, value in parameters.items()]
        return self.run("qgis_process", "run", f"egarsa:{name}", "--", *values, **options)

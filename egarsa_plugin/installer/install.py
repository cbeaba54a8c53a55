"""Building the engine with uv. An install that is cut short leaves the last one working, and keeps its downloads."""

from __future__ import annotations

import json
import platform
import re
import shutil
import subprocess  # nosec B404 - only for a constant
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from qgis.core import QgsBlockingNetworkRequest, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile, QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from ..engine import Engine, lines, start
from ..environment import engine_environment
from ..words import tr
from .home import PLUGIN, RECEIPT, home, plugin_version
from .recipe import CARD_QUERY, CUDA_13_DRIVER, Recipe

# Gigabytes on disk, by whether the model's libraries are included.
NEEDED_GB = {False: 1.0, True: 8.0}
# An engine is named by the millisecond of its set-up.
OUR_ENGINE = re.compile("engine-[0-9a-f]{11}")


class Install:
    """Made on the main thread, where the proxy's settings are. It then runs on any."""

    def __init__(self, with_model: bool) -> None:
        self.home = home()
        name = f"engine-{time.time_ns() // 10**6:x}"
        self.recipe = Recipe(
            platform.system(), platform.machine(), self.home, PLUGIN / "engine-source", name, with_model
        )
        self.environment = self.recipe.environment(engine_environment())
        self.engine = Engine(str(self.recipe.python))

    def run(self, feedback: QgsProcessingFeedback) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        lock = QLockFile(str(self.home / "install.lock"))
        lock.setStaleLockTime(0)
        if not lock.tryLock(0):
            if lock.error() != QLockFile.LockError.LockFailedError:
                raise QgsProcessingException(tr("The folder {0} cannot be written to.").format(self.home))
            raise QgsProcessingException(tr("Another QGIS is setting up the engine."))
        try:
            self._build(feedback)
            receipt = {
                "python": str(self.recipe.python),
                "version": plugin_version(),
                "with_model": self.recipe.with_model,
            }
            unfinished = self.home / f"{RECEIPT}.tmp"
            unfinished.write_text(json.dumps(receipt), "utf-8")
            unfinished.replace(self.home / RECEIPT)
        except BaseException:
            shutil.rmtree(self.home / self.recipe.name, ignore_errors=True)
            raise
        else:
            shutil.rmtree(self.recipe.downloads, ignore_errors=True)
            # The user may keep other things in this folder.
            for old in self.home.iterdir():
                if OUR_ENGINE.fullmatch(old.name) and old.name != self.recipe.name:
                    shutil.rmtree(old, ignore_errors=True)
        finally:
            lock.unlock()

    def _build(self, feedback: QgsProcessingFeedback) -> None:
        kept = sum(path.lstat().st_size for path in Path(self.recipe.downloads).rglob("*"))
        needed, free = NEEDED_GB[self.recipe.with_model], (shutil.disk_usage(self.home).free + kept) / 1e9
        if free < needed:
            message = tr("The engine needs about {0:g} GB in {1}, and {2:.1f} GB is free.")
            raise QgsProcessingException(message.format(needed, self.home, free))
        if self.recipe.with_model:
            self.recipe = replace(self.recipe, cards=self._cards(feedback))
            if self.recipe.torch_backend is None:
                message = tr("This graphics card needs NVIDIA's driver {0} or newer. Update it, and set up again.")
                raise QgsProcessingException(message.format(CUDA_13_DRIVER))
        _step(feedback, 2, tr("Downloading the installer, uv"))
        self._get_uv(feedback)
        _step(feedback, 8, tr("Downloading Python"))
        fault = self._uv(self.recipe.get_python(), feedback)
        if fault:
            feedback.pushInfo(tr("Python could not be downloaded, so this computer's own is tried."))
        if second_fault := self._uv(self.recipe.make_environment(own_python=not fault), feedback):
            raise QgsProcessingException(tr("No Python could be set up.") + f" {fault} {second_fault}")
        _step(feedback, 15, tr("Downloading the engine's libraries"))
        if fault := self._uv(self.recipe.install(), feedback):
            raise QgsProcessingException(
                tr("The libraries could not be installed. Try again to continue.") + f" {fault}"
            )
        _step(feedback, 95, tr("Checking the engine"))
        self.engine.require(["cache"], feedback)

    def _cards(self, feedback: QgsProcessingFeedback) -> str:
        if not shutil.which(CARD_QUERY[0], path=self.environment.get("PATH")):
            return ""
        with start(CARD_QUERY, self.environment, subprocess.DEVNULL) as process:
            return b"".join(lines(process, feedback, grace_s=0)).decode(errors="replace")

    def _get_uv(self, feedback: QgsProcessingFeedback) -> None:
        uv = Path(self.recipe.uv)
        if uv.is_file():
            return
        if not self.recipe.wheel:
            raise QgsProcessingException(tr("There is no installer for this system. Use an existing Python."))
        download, request = QgsBlockingNetworkRequest(), QNetworkRequest(QUrl(self.recipe.wheel[0]))
        request.setAttribute(QNetworkRequest.Attribute.CacheSaveControlAttribute, False)
        if download.get(request, True, feedback) != QgsBlockingNetworkRequest.ErrorCode.NoError:
            raise QgsProcessingException(tr("uv could not be downloaded: {0}").format(download.errorMessage()))
        _stop_if_cancelled(feedback)
        program = self.recipe.uv_in(bytes(download.reply().content()))
        if not program:
            raise QgsProcessingException(tr("The download of uv does not match its checksum, and was not used."))
        uv.parent.mkdir(exist_ok=True)
        unfinished = uv.with_suffix(".tmp")
        unfinished.write_bytes(program)
        unfinished.chmod(0o700)
        unfinished.replace(uv)

    def _uv(self, command: list[str], feedback: QgsProcessingFeedback) -> str:
        """Its last words if it fails, and otherwise nothing."""
        said: deque[str] = deque(maxlen=6)
        begun = ended = 0
        first = feedback.progress()
        with start(command, self.environment, subprocess.STDOUT) as process:
            for line in lines(process, feedback, grace_s=0):
                said.append(line.decode(errors="replace").strip())
                begun += said[-1].startswith("Downloading")
                ended += said[-1].startswith("Downloaded")
                if said[-1].startswith("Download") and "pip" in command:
                    feedback.setProgress(max(feedback.progress(), first + 70 * ended / (begun + 2)))
                    feedback.setProgressText(said[-1])
        _stop_if_cancelled(feedback)
        return " ".join(said) or str(process.returncode) if process.returncode else ""


def _step(feedback: QgsProcessingFeedback, percent: float, text: str) -> None:
    _stop_if_cancelled(feedback)
    feedback.setProgress(percent)
    feedback.setProgressText(text)


def _stop_if_cancelled(feedback: QgsProcessingFeedback) -> None:
    if feedback.isCanceled():
        raise QgsProcessingException(tr("Cancelled."))

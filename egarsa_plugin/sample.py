"""The sample corridor, with its finished results and its small model."""

from __future__ import annotations

import shutil
from pathlib import Path

from .installer.home import PLUGIN, home


def sample_folder() -> Path:
    return home() / "sample"


def unpack_sample() -> Path:
    """Copies the files that are not there yet. An upgrade replaces the plugin's folder, and would lose reviews."""
    shipped = PLUGIN / "sample-files"
    for source in (path for path in shipped.rglob("*") if path.is_file()):
        target = sample_folder() / source.relative_to(shipped)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target.with_suffix(".tmp")).replace(target)
    return sample_folder()

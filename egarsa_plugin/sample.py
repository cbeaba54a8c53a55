"""The sample corridor, with its finished results and its small model."""

from __future__ import annotations

import shutil
from pathlib import Path

from .installer.home import PLUGIN, home

# Scanners take this name for a key, and the model's JSON files have no comments in which to say that it is none.
BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"  # pragma: allowlist secret


def sample_folder() -> Path:
    return home() / "sample"


def unpack_sample() -> Path:
    """A copy, since an upgrade replaces the plugin's folder."""
    if not sample_folder().exists():
        copy = shutil.copytree(PLUGIN / "sample-files", home() / "sample.tmp", dirs_exist_ok=True)
        for file in (copy / "student").glob("*.json"):
            file.write_bytes(file.read_bytes().replace(b"<base>", BASE.encode()))
        copy.rename(sample_folder())
    return sample_folder()

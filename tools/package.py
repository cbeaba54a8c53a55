"""Builds the zip for QGIS's "Install from ZIP"."""

import zipfile
from pathlib import Path

from egarsa import __version__
from egarsa.model.profile import read_profile

ROOT = Path(__file__).parents[1]
TOP = "egarsa_plugin"
# With the engine's source, these make a folder that pip installs.
ENGINE_FILES = ("pyproject.toml", "README.md", "LICENSE")
# Each build of torch pins its own.
GPU_LIBRARIES = ("nvidia-", "cuda-", "triton")
SAMPLE, STUDENT = ROOT / "resources" / "sample", ROOT / "resources" / "sample-student"


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def build_zip(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"egarsa-{__version__}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in _files(ROOT / TOP):
            archive.write(file, file.relative_to(ROOT))
        for name in ("metadata.txt", "LICENSE"):
            archive.write(ROOT / name, f"{TOP}/{name}")
        for file in [*(ROOT / name for name in ENGINE_FILES), *_files(ROOT / "engine" / "egarsa")]:
            archive.write(file, Path(TOP, "engine-source", file.relative_to(ROOT)))
        pins = (ROOT / "constraints.txt").read_text().splitlines(keepends=True)
        archive.writestr(
            f"{TOP}/engine-source/constraints.txt", "".join(p for p in pins if not p.startswith(GPU_LIBRARIES))
        )
        for file in _files(SAMPLE):
            archive.write(file, Path(TOP, "sample-files", file.relative_to(SAMPLE)))
        # The plugin's sample.py puts the name back, and says why.
        base = read_profile(STUDENT / "profile.json").base.encode()
        for file in _files(STUDENT):
            content = file.read_bytes().replace(base, b"<base>") if file.suffix == ".json" else file.read_bytes()
            archive.writestr(f"{TOP}/sample-files/student/{file.name}", content)
    return path


if __name__ == "__main__":
    print(build_zip(ROOT / "dist"))

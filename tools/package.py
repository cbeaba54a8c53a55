"""Builds the zip for QGIS's "Install from ZIP"."""

import argparse
import json
import re
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from district.results_file import add_drawings, simulate
from egarsa import __version__
from egarsa.audit.vocabulary import VOCABULARY
from egarsa.feedback import Feedback
from egarsa.imagery.registry import DEFAULT_BUDGET, SERVICES
from egarsa.io.html_report import STYLE
from egarsa.model.profile import DEFAULT_MODEL, find_profile
from egarsa.options import DEFAULT_WITHIN_M, flags
from egarsa.pipeline import ImageryOptions, ModelOptions, RoadOptions
from egarsa.results.opening import writing
from egarsa.results.store.schema import FORMAT_VERSION

ROOT = Path(__file__).parents[1]
TOP = "egarsa_plugin"
# With the engine's source, these make a folder that pip installs.
ENGINE_FILES = ("pyproject.toml", "README.md", "LICENSE")
# Each build of torch pins its own.
GPU_LIBRARIES = ("nvidia-", "cuda-", "triton")
SAMPLE, STUDENT = ROOT / "resources" / "sample", ROOT / "resources" / "sample-student"
DISTRICT_SEED = 1
CONTACTS = ("email", "repository", "tracker")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def declarations() -> dict[str, Any]:
    """What the plugin must know of the engine, which it cannot import."""
    defaults = {"--budget": DEFAULT_BUDGET, "--overwrite": False, "--max-frames": None, "--within": DEFAULT_WITHIN_M}
    for options in (RoadOptions, ImageryOptions, ModelOptions):
        defaults |= {flag: getattr(options, name) for name, flag in flags(options).items()}
    profile = find_profile(DEFAULT_MODEL)
    return {
        "format_version": FORMAT_VERSION,
        "vocabulary": VOCABULARY,
        "services": {name: asdict(entry) for name, entry in SERVICES.items()},
        "defaults": defaults,
        "profiles": {DEFAULT_MODEL: profile and profile.model_dump(include={"scope", "quality"})},
    }


def simulated_district(folder: Path) -> Path:
    """A finished audit of some 50 km, which shows a new user what real results look like."""
    path = folder / "simulated-district.gpkg"
    simulate(path, seed=DISTRICT_SEED)
    with writing(path, Feedback()) as file, file.transaction():
        add_drawings(file, sites=20)
    return path


def help_page(page: Path) -> str:
    """A page of the manual as HTML, for the algorithms' Help buttons. It needs no network."""
    body = MarkdownIt("commonmark").enable("table").render(page.read_text("utf-8"))
    body = re.sub(r'(href="[\w-]+)\.md', r"\1.html", body)

    def with_anchor(heading: re.Match[str]) -> str:
        anchor = re.sub("[^a-z0-9 -]", "", heading[2].lower()).replace(" ", "-")
        return f'<{heading[1]} id="{anchor}">{heading[2]}<'

    body = re.sub(r"<(h\d)>(.*?)<", with_anchor, body)
    return f'<!doctype html><meta charset="utf-8"><title>EG-ARSA</title><style>{STYLE}</style>{body}'


def missing_contacts(metadata: str) -> list[str]:
    """Returns what the official plugin repository requires, and this metadata lacks."""
    return [name for name in CONTACTS if not re.search(rf"^{name}=\S", metadata, re.MULTILINE)]


def plugin_metadata(contacts: dict[str, str]) -> str:
    return (ROOT / "metadata.txt").read_text("utf-8") + "".join(
        f"{name}={text}\n" for name, text in contacts.items() if text
    )


def build_zip(folder: Path, **contacts: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"egarsa-{__version__}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in _files(ROOT / TOP):
            archive.write(file, file.relative_to(ROOT))
        archive.write(ROOT / "LICENSE", f"{TOP}/LICENSE")
        archive.writestr(f"{TOP}/metadata.txt", plugin_metadata(contacts))
        for file in [*(ROOT / name for name in ENGINE_FILES), *_files(ROOT / "engine" / "egarsa")]:
            archive.write(file, Path(TOP, "engine-source", file.relative_to(ROOT)))
        pins = (ROOT / "constraints.txt").read_text().splitlines(keepends=True)
        archive.writestr(
            f"{TOP}/engine-source/constraints.txt", "".join(p for p in pins if not p.startswith(GPU_LIBRARIES))
        )
        for file in _files(SAMPLE):
            archive.write(file, Path(TOP, "sample-files", file.relative_to(SAMPLE)))
        for file in _files(STUDENT):
            archive.write(file, f"{TOP}/sample-files/student/{file.name}")
        with tempfile.TemporaryDirectory() as scratch:
            archive.write(simulated_district(Path(scratch)), f"{TOP}/sample-files/simulated-district.gpkg")
        for page in (ROOT / "docs").glob("*.md"):
            archive.writestr(f"{TOP}/help/{page.stem}.html", help_page(page))
        for picture in (ROOT / "docs").glob("*.png"):
            archive.write(picture, f"{TOP}/help/{picture.name}")
        archive.writestr(f"{TOP}/declarations.json", json.dumps(declarations(), indent=1))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for contact in CONTACTS:
        parser.add_argument(f"--{contact}", default="")
    given = vars(parser.parse_args())
    print(build_zip(ROOT / "dist", **given))
    if missing := missing_contacts(plugin_metadata(given)):
        print(f"It installs from the zip. The plugin repository would also need: {', '.join(missing)}.")

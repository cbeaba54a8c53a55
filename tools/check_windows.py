"""Runs the engine's tests on Windows Python under Wine. Arguments go to pytest.

The installer's own commands build the environment, with the Windows uv and Windows wheels.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path, PureWindowsPath

import rattler
import requests

from egarsa_plugin.installer.recipe import PYTHON, Recipe
from tools.debian import ROOT, Debian
from tools.package import TOP, build_zip

FOLDER = ROOT / "build" / "windows"
WINE = FOLDER / "wine"
DRIVE_C = FOLDER / "prefix" / "drive_c"
# As a user's own folder may be named.
HOME = "রহিম Ali (work)"
# Wine's own C libraries lack functions that NumPy calls. The other two would offer to download .NET and a browser.
LIBRARIES = "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree=;mshtml="
TEST_TOOLS = (
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "pyshp",
    "selenium",
    "pyarrow",
    "build",
    "hatchling",
    "pip",
    "gguf",
)
# There is no QGIS for Windows here.
LINUX_ONLY = ("tests/plugin",)


def wine(*command: object, variables: dict[str, str] | None = None, check: bool = True) -> int:
    # A Windows program gets no use of Linux's standard input.
    done = subprocess.run([WINE, *map(str, command)], env=variables, stdin=subprocess.DEVNULL, check=check)
    return done.returncode


async def install_python(folder: Path) -> None:
    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    packages = await rattler.solve(
        ["conda-forge"], [f"python={PYTHON}"], platforms=["win-64", "noarch"], virtual_packages=[windows]
    )
    await rattler.install(packages, folder, platform=rattler.Subdir("win-64"), show_progress=False)


def download_uv(recipe: Recipe, path: Path) -> None:
    assert recipe.wheel
    if not (program := recipe.uv_in(requests.get(recipe.wheel[0], timeout=300).content)):
        raise SystemExit("The download of uv does not match its checksum.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(program)


def build_engine(recipe: Recipe) -> None:
    asyncio.run(install_python(DRIVE_C / "Python"))
    download_uv(recipe, DRIVE_C.joinpath(*recipe.uv.parts[1:]))
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(build_zip(Path(scratch))) as plugin:
        plugin.extractall(DRIVE_C / HOME)
    variables = recipe.environment(dict(os.environ))
    shutil.rmtree(DRIVE_C.joinpath(*recipe.home.parts[1:], recipe.name), ignore_errors=True)
    wine(*recipe.make_environment(own_python=False), variables=variables)
    wine(*recipe.install(), *TEST_TOOLS, variables=variables)


def main() -> None:
    debian = Debian("trixie")
    debian.install("wine", "wine64")
    settings = [
        f"WINEPREFIX={DRIVE_C.parent}",
        f"WINEDLLOVERRIDES={LIBRARIES}",
        "WINEDEBUG=-all",
        r"WINEPATH=C:\Python",
    ]
    debian.write_launcher(WINE, "env", *settings, "LC_ALL=C.UTF-8", f"XDG_RUNTIME_DIR={FOLDER}", "wine")
    wine("wineboot")
    home = PureWindowsPath("C:/", HOME)
    recipe = Recipe("Windows", "AMD64", home / "egarsa", home / TOP / "engine-source", "engine", with_model=True)
    if not (built := FOLDER / "built").exists() or built.stat().st_mtime < (ROOT / "constraints.txt").stat().st_mtime:
        build_engine(recipe)
        built.touch()
    # The checkout comes before the installed engine, for the tests and for the commands that they start.
    variables = os.environ | {"PYTHONPATH": f"Z:{ROOT / 'engine'}", "OMP_NUM_THREADS": "1"}
    # Otherwise torch's OpenMP asks for the NUMA nodes, which Wine cannot give.
    variables["KMP_AFFINITY"] = "disabled"
    # Windows refuses the very long timeouts that Linux takes.
    variables["HF_HUB_ETAG_TIMEOUT"] = "300"
    # Wine says that it made a symbolic link, and makes none. Most users of Windows may not make them either.
    variables["HF_HUB_DISABLE_SYMLINKS"] = "1"
    # Wine takes this folder for a share on the network.
    (DRIVE_C.parent / "dosdevices" / "unc" / "office" / "roads").mkdir(parents=True, exist_ok=True)
    variables["EGARSA_TEST_SHARE"] = r"\\office\roads"
    chosen = sys.argv[1:] or [f"--ignore={path}" for path in LINUX_ONLY]
    pytest = ["-m", "pytest", "--numprocesses=2", "--dist=loadgroup", *chosen]
    sys.exit(wine(recipe.python, *pytest, variables=variables, check=False))


if __name__ == "__main__":
    main()

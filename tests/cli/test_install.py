"""The engine as it is installed, away from the checkout and without torch."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.desktop import program
from tests.support.samples import ROOT
from tools.package import build_zip

# Runs the installed copy, as if the [model] extra were absent.
RUN = """
import sys
sys.path.insert(0, sys.argv.pop(1))
sys.modules.update(dict.fromkeys(["torch", "transformers", "huggingface_hub", "pyarrow"]))
import egarsa.cli
assert egarsa.__file__.startswith(sys.path[0]), egarsa.__file__
egarsa.cli.main()
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_engine_audits_a_corridor(site, form):
    with zipfile.ZipFile(build_zip(site.folder)) as archive:
        archive.extractall(site.folder)
    source = site.folder / "egarsa_plugin" / "engine-source"
    if form == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", site.folder, source)
        (package,) = site.folder.glob("*.whl")
    else:
        shutil.copy(ROOT / ".gitignore", source)
        identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(program("git"), *step, cwd=source, env=os.environ | identity)
        package = f"git+{source.as_uri()}"
    target = site.folder / "installed"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, package)

    site.photo(25)
    run(sys.executable, "-I", "-c", RUN, target, *site.command(), cwd=site.folder)
    assert site.column("segments", "risk") == ["High", None, None]
    assert "[model] libraries" in run(sys.executable, "-I", "-c", RUN, target, "doctor", cwd=site.folder).stdout

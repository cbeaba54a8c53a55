"""The zip, against the rules of the official plugin repository."""

import configparser
import json
import subprocess
import sys
import zipfile
from pathlib import Path

from tools.package import missing_contacts, plugin_metadata

TEXT = {".py", ".txt", ".md", ".toml", ".json", ".html", ".svg", ".csv", ".geojson", ".typed", ".pyi", ""}
# The sample's photos, results and adapter. None is a program.
DATA = {".jpg", ".png", ".gpkg", ".safetensors"}


def test_the_zip_holds_what_it_must_and_nothing_to_run(plugin_zip):
    with zipfile.ZipFile(plugin_zip) as archive:
        files = [Path(name) for name in archive.namelist()]
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("egarsa_plugin/metadata.txt").decode())
    assert plugin_zip.stat().st_size < 25e6 and {file.parts[0] for file in files} == {"egarsa_plugin"}
    assert {"__init__.py", "metadata.txt", "LICENSE"} <= {file.name for file in files if len(file.parts) == 2}
    assert all(
        file.suffix in TEXT or (file.suffix in DATA and file.parts[1] in ("sample-files", "help")) for file in files
    )
    assert not [file for file in files if any(part.startswith(".") for part in file.parts)]
    assert metadata["general"]["qgisMaximumVersion"] == "4.99"


def test_the_zip_is_clean_under_bandit_and_detect_secrets(plugin_zip, tmp_path):
    with zipfile.ZipFile(plugin_zip) as archive:
        archive.extractall(tmp_path)

    def scan(*command):
        return json.loads(subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, capture_output=True).stdout)

    bandit = scan("bandit", "--quiet", "--recursive", "--format", "json", ".")
    assert bandit["metrics"]["_totals"]["loc"] > 5000
    assert [f"{r['filename']}:{r['line_number']} {r['test_id']}" for r in bandit["results"]] == []
    # It takes the public name of the sample's base model for a key, and JSON has no comments in which to deny that.
    base = "HuggingFaceTB/SmolVLM-256M-Instruct"
    assert (
        scan("detect_secrets", "scan", "--all-files", "--no-verify", "--exclude-secrets", f"^{base}$")["results"] == {}
    )


def test_the_repository_needs_three_contacts_that_only_a_publisher_has():
    assert missing_contacts(plugin_metadata({})) == ["email", "repository", "tracker"]
    assert missing_contacts(plugin_metadata({"email": "roads@example.org", "tracker": ""})) == ["repository", "tracker"]

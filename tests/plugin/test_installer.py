import json
import os
import runpy
import subprocess
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from egarsa.model.profile import adapter_digest, read_profile
from egarsa_plugin.installer.recipe import Recipe
from tests.plugin.test_algorithm import in_qgis
from tests.support.desktop import in_desktop
from tests.support.samples import ROOT
from tests.support.servers import Reply, StandIn
from tests.support.site import read_layer
from tools.debian import write_script
from tools.package import SAMPLE, STUDENT


@pytest.fixture
def nothing_there():
    with StandIn() as stand_in:
        stand_in.reply = lambda request: Reply(b"Not the file", 200 if request.path.endswith(".whl") else 404)
        yield stand_in


@pytest.fixture
def home(new_qgis, monkeypatch):
    monkeypatch.setenv("EGARSA_PYTHON", "")
    return Path(new_qgis.environment()["EGARSA_HOME"])


def test_a_polluted_qgis_builds_a_working_engine(new_qgis, home, nothing_there, tmp_path, monkeypatch):
    """The packages come from PyPI. uv's own Python is made unavailable, so this computer's is used."""
    poison = tmp_path / "poison"
    poison.mkdir()
    for module in ("typer", "pyogrio", "hatchling"):
        (poison / f"{module}.py").write_text("raise SystemExit('poisoned')")
    (poison / "uv.toml").write_text(f'index-url = "{nothing_there.url}"')
    pollution = {
        **dict.fromkeys(
            ("PYTHONUSERBASE", "VIRTUAL_ENV", "PIP_TARGET", "UV_PYTHON", "UV_PROJECT_ENVIRONMENT", "GDAL_DRIVER_PATH"),
            poison,
        ),
        **dict.fromkeys(("UV_INDEX_URL", "PIP_INDEX_URL", "UV_PYTHON_INSTALL_MIRROR"), nothing_there.url),
        "UV_CONFIG_FILE": poison / "uv.toml",
        "UV_OFFLINE": 1,
    }
    for name, value in pollution.items():
        monkeypatch.setenv(name, str(value))
    for name in ("engine-19b7c0ffee0", "engine-source", "downloads"):
        (home / name).mkdir(parents=True)
    assert in_desktop(new_qgis, "first_run", interrupt=True, poison=poison).startswith("Wrote 3 row")
    assert adapter_digest(home / "sample" / "student") == adapter_digest(STUDENT)
    assert read_profile(home / "sample" / "student" / "profile.json") == read_profile(STUDENT / "profile.json")
    receipt = json.loads((home / "engine.json").read_text())
    assert {Path(receipt["python"]).parents[1], home / "engine-source"} == set(home.glob("engine-*"))
    assert (home / "downloads").exists() and not list(home.glob("*cache*"))
    assert subprocess.run([receipt["python"], "-I", "-c", "import torch"], capture_output=True).returncode
    assert all("cpython" in request.path for request in nothing_there.requests)


def test_a_tampered_uv_is_not_run(new_qgis, home, nothing_there):
    assert "does not match its checksum" in in_desktop(new_qgis, "bad_download", url=nothing_there.url)
    assert not list(home.iterdir())


def test_an_engine_of_another_version_is_noticed(new_qgis, home, site, monkeypatch):
    metadata = new_qgis.plugins / "egarsa_plugin" / "metadata.txt"
    version = runpy.run_path(str(ROOT / "engine" / "egarsa" / "__init__.py"))["__version__"]
    metadata.write_text(metadata.read_text().replace(f"version={version}", "version=9.0.0"))
    home.mkdir()
    (home / "engine.json").write_text(json.dumps({"python": sys.executable, "version": version, "with_model": True}))
    assert in_desktop(new_qgis, "engine_state") == [
        f"The engine is version {version}, and the plugin 9.0.0. Set it up again.",
        True,
    ]
    done = new_qgis.algorithm("plan", {"INPUT": site.roads, "OUTPUT": site.output}, capture_output=True)
    assert "the plugin 9.0.0" in done.stderr and not site.output.exists()


def test_the_commands_on_windows():
    home, source = (
        PureWindowsPath(r"C:\Users\রহিম Ali\AppData\Local\egarsa"),
        PureWindowsPath(r"C:\QGIS [x]\engine-source"),
    )
    windows = Recipe("Windows", "AMD64", home, source, "engine-1", True, "8.6, 580.88")
    assert windows.wheel[0].endswith("-win_amd64.whl") and "--no-registry" in windows.get_python()
    assert windows.make_environment(own_python=True)[-3:] == ["--python", "3.11", "--managed-python"]
    assert windows.install() == [
        *(
            rf"{home}\uv-0.14.0\uv.exe",
            "--no-config",
            "--system-certs",
            "--color=never",
            "pip",
            "install",
            "--directory",
            str(source),
        ),
        *("--python", rf"{home}\engine-1\Scripts\python.exe", "--compile-bytecode"),
        *("--only-binary=:all:", "--no-binary=egarsa", "--constraints", "constraints.txt"),
        *("--torch-backend=auto", ".[model]"),
    ]
    kept = windows.environment({"uv_insecure_host": "pypi.org", "PythonHome": "C:/QGIS", "HTTPS_PROXY": "http://proxy"})
    assert set(kept) == {"HTTPS_PROXY", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "UV_HTTP_TIMEOUT"}


@pytest.mark.parametrize(("machine", "tag"), [("arm64", "macosx_11_0_arm64"), ("x86_64", "macosx_10_12_x86_64")])
def test_the_commands_on_macos(machine, tag):
    home = PurePosixPath("/Users/a/Library/Application Support/egarsa")
    mac = Recipe("Darwin", machine, home, PurePosixPath("/source"), "engine-1", True)
    assert mac.wheel[0].endswith(f"{tag}.whl") and f"{home}/engine-1/bin/python" in mac.install()
    assert mac.install()[0] == f"{home}/uv-0.14.0/uv" and mac.install()[-2:] == ["constraints.txt", ".[model]"]
    assert Recipe("Darwin", "ppc", home, home, "engine-1", False).wheel is None


@pytest.mark.parametrize(
    ("cards", "on_linux", "on_windows"),
    [
        ("6.1, 580.88", "cu126", "cu126"),
        ("8.6, 560.94", "auto", "auto"),
        ("12.0, 576.02", None, None),
        ("12.0, 581.29", "", "auto"),
        ("6.1, 581.29\n12.0, 581.29", "", "auto"),
        ("", "cpu", ""),
    ],
)
def test_the_build_of_torch_suits_the_card_and_not_only_its_driver(cards, on_linux, on_windows):
    home = PurePosixPath("/home")
    chosen = [Recipe(system, "x86_64", home, home, "e", True, cards).torch_backend for system in ("Linux", "Windows")]
    assert chosen == [on_linux, on_windows]


@pytest.mark.install
def test_an_engine_with_the_model_audits_the_sample(new_qgis, home, nothing_there, tmp_path, monkeypatch):
    """A stand-in for the driver's tool names a card, so that CUDA's build is installed. The sample runs on the CPU."""
    write_script(tmp_path / "driver" / "nvidia-smi", "echo 8.6, 580.88")
    monkeypatch.setenv("PATH", str(tmp_path / "driver"), prepend=os.pathsep)
    monkeypatch.setenv("UV_PYTHON_INSTALL_MIRROR", nothing_there.url)
    risks = in_desktop(new_qgis, "set_up_with_the_model", timeout_s=1800)
    assert risks == [row["risk"] for row in read_layer(SAMPLE / "audit.gpkg", "segments")] and "High" in risks


def test_osgeo4ws_own_certificates_do_not_reach_the_engine_and_an_agencys_do(qgis):
    own = {"OSGEO4W_ROOT": "/OSGeo4W", "REQUESTS_CA_BUNDLE": "/agency/authority.pem"}
    bundled = {"SSL_CERT_FILE": "/OSGeo4W/bin/curl-ca-bundle.crt", "SSL_CERT_DIR": "/OSGeo4W/apps/openssl/certs"}
    assert in_qgis(qgis, "variables_under_osgeo4w", variables=own | bundled) == own | dict.fromkeys(bundled)

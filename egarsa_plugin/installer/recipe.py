"""The commands that build the engine on each system. It needs no QGIS, so that every system's can be tested."""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePath

PYTHON = "3.11"
PYPI = "https://files.pythonhosted.org/packages"
UV = "uv-0.14.0"
# By system and processor: the folder on PyPI, the wheel's tag, and its SHA-256.
WHEELS = {
    ("Windows", "x86_64"): (
        "bf/58/06a44d31faa6c149eb8ff52b5f8788a1a7ab49a99600d648c49c96d0f53d",  # pragma: allowlist secret
        "win_amd64",
        "bf2aa77b0798ddc74520593c4a89f37deca603761eec08a792587a934f42ecb3",  # pragma: allowlist secret
    ),
    ("Darwin", "x86_64"): (
        "cc/44/25800c67dc2bfc113b878c51d46efb9de2db785315106197530caa393fdf",  # pragma: allowlist secret
        "macosx_10_12_x86_64",
        "278b26679b8213678e50c675d44fe374086ae4451c10503021fba1745af1317f",  # pragma: allowlist secret
    ),
    ("Darwin", "aarch64"): (
        "4f/b6/53273f03693939d28b735d44d37dadd578187efefab8f91e1b3fdfb5dbfe",  # pragma: allowlist secret
        "macosx_11_0_arm64",
        "facb765f1064d5831935155ff350e181a691aeb57671edac3df03e4fc19c43ee",  # pragma: allowlist secret
    ),
    ("Linux", "x86_64"): (
        "82/2e/71128f4d8235d7d82560f0c9ab305f26880a2122e4402f464dff7aae14f1",  # pragma: allowlist secret
        "manylinux2014_x86_64.manylinux_2_17_x86_64",
        "db600d1278ae358b79cad74f956e1e147a9d234303dbf67c2749bb9f0446bb66",  # pragma: allowlist secret
    ),
    ("Linux", "aarch64"): (
        "c0/6d/7b67b9def9b7f3fa40141c2fba461f33e88d3c55f0be90e55c77386b201d",  # pragma: allowlist secret
        "manylinux_2_28_aarch64",
        "48006965143d897c13ea391911db5611305bddbfb87cd3703ee5ffe72515a471",  # pragma: allowlist secret
    ),
}
# These would send the packages elsewhere, choose other ones, or turn TLS checks off.
FOREIGN = ("UV_", "PIP_", "CONDA", "VIRTUAL_ENV", "PYENV", "PYTHON", "_CONDA")
# An organisation's own mirrors.
MIRRORS = ("UV_DEFAULT_INDEX", "UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_DOWNLOADS_JSON_URL")
CARD_QUERY = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
# Compute capabilities: GTX 10-series cards are older than the first, and RTX 50-series cards newer than the second.
OLDEST_IN_CUDA_13, ONLY_IN_CUDA_13 = 7.5, 10.0
CUDA_13_DRIVER = 580


@dataclass(frozen=True)
class Recipe:
    # As the `platform` module gives them.
    system: str
    machine: str
    home: PurePath
    # The engine's source, in the plugin's folder.
    source: PurePath
    # The new environment's name. The one in use stays whole until this one works.
    name: str
    with_model: bool
    # What `nvidia-smi` prints for CARD_QUERY. It is empty where there is no NVIDIA driver.
    cards: str = ""

    @property
    def torch_backend(self) -> str | None:
        """uv's name for the build of torch. None means that the driver is too old for the only builds that suit.

        uv's own choice goes by the driver alone, and can take a build that has no kernels for the card. The name is
        empty where PyPI's build suits, since an agency's mirror has that one. It is for the CPU on Windows and macOS,
        and for CUDA 13 on Linux.
        """
        found = re.findall(r"(\d+\.\d+), (\d+)", self.cards)
        if not found:
            return "cpu" if self.system == "Linux" else ""
        # CUDA takes the fastest card first, wherever it stands in this list.
        capability, driver = max((float(card), int(version)) for card, version in found)
        if capability < OLDEST_IN_CUDA_13:
            return "cu126"
        if driver < CUDA_13_DRIVER:
            return None if capability >= ONLY_IN_CUDA_13 else "auto"
        return "" if self.system == "Linux" else "auto"

    @property
    def wheel(self) -> tuple[str, str] | None:
        """uv's address and checksum."""
        arm = self.machine.lower() in ("arm64", "aarch64") and self.system != "Windows"
        known = self.machine.lower() in ("arm64", "aarch64", "amd64", "x86_64")
        entry = WHEELS.get((self.system, "aarch64" if arm else "x86_64")) if known else None
        return (f"{PYPI}/{entry[0]}/{UV}-py3-none-{entry[1]}.whl", entry[2]) if entry else None

    def uv_in(self, wheel: bytes) -> bytes | None:
        """The program in a downloaded wheel. None means that the download does not match its checksum."""
        if not self.wheel or hashlib.sha256(wheel).hexdigest() != self.wheel[1]:
            return None
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            return archive.read(next(name for name in archive.namelist() if name.endswith(f"/scripts/{self.uv.name}")))

    @property
    def uv(self) -> PurePath:
        return self.home / UV / ("uv.exe" if self.system == "Windows" else "uv")

    @property
    def downloads(self) -> PurePath:
        """It is deleted after the set-up, so its name must be none that a user would give a folder."""
        return self.home / "egarsa-uv-cache"

    @property
    def python(self) -> PurePath:
        return self.home / self.name / ("Scripts/python.exe" if self.system == "Windows" else "bin/python")

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        kept = {n: v for n, v in inherited.items() if n.upper() in MIRRORS or not n.upper().startswith(FOREIGN)}
        return {
            **kept,
            "UV_CACHE_DIR": str(self.downloads),
            "UV_PYTHON_INSTALL_DIR": str(self.home / "python"),
            "UV_HTTP_TIMEOUT": "300",
        }

    def get_python(self) -> list[str]:
        return self._uv("python", "install", PYTHON, "--no-bin", "--no-registry")

    def make_environment(self, own_python: bool) -> list[str]:
        python = [PYTHON, "--managed-python"] if own_python else [f">={PYTHON}", "--no-managed-python"]
        return self._uv(
            "venv", str(self.home / self.name), "--no-project", "--no-python-downloads", "--python", *python
        )

    def install(self) -> list[str]:
        torch = [f"--torch-backend={self.torch_backend}"] if self.with_model and self.torch_backend else []
        # From within the source, since uv would split a path with spaces or brackets in it.
        return self._uv(
            *("pip", "install", "--directory", str(self.source), "--python", str(self.python), "--compile-bytecode"),
            # No user has a compiler, so a library with no wheel must fail at once.
            *("--only-binary=:all:", "--no-binary=egarsa"),
            *("--constraints", "constraints.txt", *torch, ".[model]" if self.with_model else "."),
        )

    def _uv(self, *arguments: str) -> list[str]:
        # The system's certificates, which hold that of an organisation's proxy.
        return [str(self.uv), "--no-config", "--system-certs", "--color=never", *arguments]

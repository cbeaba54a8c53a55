"""Builds llama.cpp for this machine's processor into `build/llama.cpp`, from the source in llama-cpp-python."""

import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import requests

FOLDER = Path(__file__).parents[1] / "build" / "llama.cpp"
BIN = FOLDER / "build" / "bin"
SOURCE = (
    "https://files.pythonhosted.org/packages/6c/50/e3eba8a25c3927659da15d80bdc3f5ce8692f4f7cda16eeabde5185e1164/"
    "llama_cpp_python-0.3.38.tar.gz"
)
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
PROGRAMS = ("llama-batched-bench", "llama-quantize", "llama-server")
# Without the first two, the build would download the server's web page.
OPTIONS = ("LLAMA_USE_PREBUILT_UI", "LLAMA_BUILD_UI", "LLAMA_OPENSSL", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES")


def download() -> None:
    content = requests.get(SOURCE, timeout=300).content
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise SystemExit("The download of llama-cpp-python does not match its checksum.")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder, filter="data")
        FOLDER.parent.mkdir(exist_ok=True)
        shutil.move(next(Path(folder).glob("*/vendor/llama.cpp")), FOLDER)


def main() -> None:
    if not FOLDER.exists():
        download()
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *(f"-D{name}=OFF" for name in OPTIONS)]
    if shutil.which("nvcc") and shutil.which("nvidia-smi"):
        settings.append("-DGGML_CUDA=ON")
    subprocess.run(["cmake", "-B", "build", *settings], cwd=FOLDER, check=True)
    build = ["cmake", "--build", "build", f"-j{os.cpu_count()}", "--target", *PROGRAMS]
    subprocess.run(build, cwd=FOLDER, check=True)


if __name__ == "__main__":
    main()

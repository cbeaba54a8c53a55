"""The whole `egarsa audit` command on the sample corridor, beside that of an earlier commit."""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tools.package import ROOT, SAMPLE, STUDENT

# These hide a processor's bf16 instructions from torch and its libraries.
WITHOUT_BF16 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def seconds(engine: Path, variables: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "egarsa", "audit", str(SAMPLE / "road.geojson"), f"--output={folder}/a.gpkg"]
        command += [f"--imagery={SAMPLE / 'photos.csv'}", f"--model={STUDENT}", "--device=cpu"]
        started = time.perf_counter()
        subprocess.run(command, env=os.environ | variables | {"PYTHONPATH": str(engine)}, check=True)
        return round(time.perf_counter() - started, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the commit to compare with")
    archive = subprocess.check_output(["git", "archive", parser.parse_args().commit, "engine"], cwd=ROOT)
    figures = {}
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as earlier:
        earlier.extractall(folder, filter="data")
        for name, variables in {"this processor": {}, "without bf16": WITHOUT_BF16}.items():
            ours, theirs = (seconds(Path(root, "engine"), variables) for root in (ROOT, folder))
            figures[name] = {"seconds": ours, "earlier_seconds": theirs, "speedup": round(theirs / ours, 2)}
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

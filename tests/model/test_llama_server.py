"""The documented steps from `egarsa merge` to a real llama-server, on the sample student."""

import socket
import subprocess
import sys
import time

import pytest

from tests.support.site import egarsa, read_layer
from tools.build_llama import BIN, FOLDER
from tools.package import SAMPLE, STUDENT


@pytest.mark.llama
def test_the_merged_sample_student_gives_the_same_risks_on_llama_server(tmp_path):
    merged, model, vision = tmp_path / "merged", tmp_path / "model.gguf", tmp_path / "mmproj.gguf"
    assert egarsa("merge", "--model", STUDENT, "-o", merged).returncode == 0
    for options in (["--outfile", model], ["--mmproj", "--outfile", vision]):
        subprocess.run([sys.executable, FOLDER / "convert_hf_to_gguf.py", merged, *options], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [BIN / "llama-server", "-m", model, "--mmproj", vision, "--alias", "merged", "--port", str(port)]
    with subprocess.Popen([*command, "--parallel", "4", "--ctx-size", "16384"]) as server:
        try:
            time.sleep(3)
            audit = ["audit", SAMPLE / "road.geojson", "--imagery", SAMPLE / "photos.csv", "--road-field", "name"]
            audit += ["--server", f"http://127.0.0.1:{port}/v1", "--model", "merged", "--profile", merged]
            done = egarsa(*audit, "-o", tmp_path / "audit.gpkg")
            # With --overwrite, answers are dropped if the server's fingerprint does not repeat.
            again = egarsa(*audit, "-o", tmp_path / "audit.gpkg", "--overwrite")
        finally:
            server.terminate()
    assert (done.returncode, again.returncode) == (0, 0), done.stderr + again.stderr
    ours, theirs = (read_layer(folder / "audit.gpkg", "frames") for folder in (SAMPLE, tmp_path))
    assert [frame["risk"] for frame in theirs] == [frame["risk"] for frame in ours]
    assert all(frame["p_high"] is not None for frame in theirs if frame["risk"])
    assert {answer["run_id"] for answer in read_layer(tmp_path / "audit.gpkg", "answers")} == {1}

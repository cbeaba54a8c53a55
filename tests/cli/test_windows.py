"""What only Windows shows. `make test-windows` runs these under Wine."""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from egarsa import pipeline
from egarsa.errors import Stopped
from egarsa.pipeline.reviewing import photos
from tests.support.samples import Recorder
from tests.support.site import Site, egarsa, read_layer

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")


@pytest.fixture
def share():
    """A folder on the network."""
    if not (root := os.environ.get("EGARSA_TEST_SHARE")):
        pytest.skip("EGARSA_TEST_SHARE names no share")
    with tempfile.TemporaryDirectory(dir=root) as folder:
        yield Path(folder)


def audit_review_and_export(site):
    site.rate(0.9, 0.9, 0.2, 0.2)
    site.audit()
    frame_id = site.column("frames", "frame_id")[2]
    pipeline.review(site.output, frame_id, "High")
    for suffix in (".shp", ".gpkg", ".xlsx", ".html"):
        assert len(pipeline.export(site.output, site.output.with_name(f"high{suffix}")).rows) == 2
    assert len(read_layer(site.output.with_name("high.shp"), 0)) == 2
    assert site.audit().counts["audited"] == len(site.server.images) == 4
    return frame_id


@pytest.mark.parametrize(("name", "held"), [("a.csv", "a.csv"), ("a.shp", "a.dbf"), ("a.shp", "a.shx")])
def test_an_export_that_another_program_holds_stays_whole(site, name, held):
    site.rate(0.9, 0.9)
    site.audit()
    folder = site.folder / "out"
    pipeline.export(site.output, folder / name)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with (folder / held).open("rb"), pytest.raises(Stopped, match="Close it in any other program"):
        pipeline.export(site.output, folder / name, pipeline.Selection(min_risk=None), overwrite=True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_results_file_that_another_program_holds_takes_runs_and_reviews(site):
    site.rate(0.2, 0.2)
    site.audit()
    with closing(sqlite3.connect(site.output)) as viewer:
        assert viewer.execute("SELECT count(*) FROM answers").fetchone() == (2,)
        site.rate(0.2, 0.2, 0.9)
        site.audit()
        pipeline.review(site.output, site.column("frames", "frame_id")[0], "Medium")
        risks = viewer.execute("SELECT risk FROM frames LIMIT 3").fetchall()
    assert risks == [("Medium",), ("Low",), ("High",)] and not list(site.folder.glob(".*"))


def test_an_audit_on_a_network_share(share, server):
    audit_review_and_export(Site(share, server))


def test_results_that_move_to_another_drive_find_their_photos(site, share):
    site.output = share / "audit.gpkg"
    frame_id = audit_review_and_export(site)
    (site.folder / "copy").mkdir()
    moved = Path(shutil.copy(site.output, site.folder / "copy"))
    assert moved.drive != site.output.drive
    assert isinstance(dict(photos(moved, [frame_id], Recorder()))[frame_id], bytes)


@pytest.mark.parametrize("length", [215, 300])
def test_a_long_path_in_bangla(tmp_path, server, length):
    folder = Path(f"{tmp_path}{'/সড়ক ও জনপথ অধিদপ্তর' * 20}"[: length - 1] + "1")
    try:
        folder.mkdir(parents=True)
        folder.resolve()
    except OSError:
        assert length > 260
        pytest.skip("paths past 260 letters are not enabled here, and Wine cannot resolve them")
    audit_review_and_export(Site(folder, server))


def test_a_console_that_is_not_utf_8(site):
    variables = os.environ | {"PYTHONIOENCODING": "cp437", "PYTHONUTF8": "0"}
    site.output = site.folder / "নিরীক্ষা.gpkg"
    site.photo(25)
    assert "নিরীক্ষা.gpkg" in egarsa(*site.command(), env=variables).stdout
    assert "ঢাকা.shp does not exist" in egarsa("plan", "ঢাকা.shp", env=variables).stderr

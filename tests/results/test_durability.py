"""Nothing is lost: to a kill, a full disk, a dead server or an upgrade."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from egarsa import pipeline
from egarsa.errors import InputError, Stopped
from egarsa.results.store.geopackage import GeoPackage
from tests.support.disks import room_for
from tests.support.samples import write_roads
from tests.support.servers import Reply
from tests.support.site import Site, egarsa

LAYERS = ("frames", "segments", "stretches", "roads", "hazards")
IN_FLIGHT = 2


def layers(site):
    """A site keeps the id that it had when a run stopped, so the ids are left out."""
    return {name: [row | {"site_id": 0} for row in site.rows(name)] for name in LAYERS}


@pytest.fixture
def long_site(tmp_path, server):
    folder = tmp_path / "ঢাকা বিভাগ 2026"
    folder.mkdir()
    site, chance = Site(folder, server), random.Random(1)
    write_roads(site.roads, [(0, 0), (7500, 0)])
    site.rate(*(chance.choice([None, 0.2, 0.6, 0.7, 0.9, 0.95]) for _ in range(150)))
    site.photo(24, image=Image.new("RGB", (64, 64)), taken="2026:01:01 00:00:00")
    site.audit()
    site.unbroken = layers(site)
    site.output = folder / "নিরীক্ষা 2.gpkg"
    site.server.images.clear()
    return site


def test_twenty_kills_change_nothing(long_site):
    site, chance, asked, answer = long_site, random.Random(0), threading.Semaphore(0), long_site.server.auditor
    site.server.auditor = lambda image: asked.release() or time.sleep(0.01) or answer(image)
    command = [sys.executable, "-m", "egarsa", "--json-lines", *site.command(), "--batch-size", str(IN_FLIGHT)]
    for kill in range(20):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
            # The first few fall while the file is made and laid out, and the others among the answers.
            next(line for line in engine.stdout if json.loads(line)["event"] == "warning")
            while asked.acquire(blocking=False):
                pass
            for _ in range(chance.randrange(1, 5) * (kill > 5)):
                assert asked.acquire(timeout=60)
            time.sleep(chance.uniform(0, 0.02 if kill > 5 else 0.25))
            engine.kill()
        assert engine.returncode == (1 if sys.platform == "win32" else -signal.SIGKILL)
    site.audit()
    assert layers(site) == site.unbroken
    assert sum(count - 1 for count in Counter(image.width for image in site.server.images).values()) <= 20 * IN_FLIGHT
    assert not list(site.folder.glob(".*")) and not list(site.folder.glob("*-wal"))


@pytest.mark.parametrize("room", [50_000, 1_500_000])
def test_a_full_disk(long_site, room):
    with room_for(room):
        done = egarsa(*long_site.command())
    assert done.returncode == 1 and "could not be written" in done.stderr and "Traceback" not in done.stderr
    long_site.audit()
    assert layers(long_site) == long_site.unbroken


@pytest.mark.parametrize(("status", "cause"), [(503, "stopped answering"), (429, "quota is spent")])
def test_a_server_that_goes_away(long_site, status, cause):
    server = long_site.server
    server.fault = lambda request: Reply(b"", status) if len(server.images) >= 30 else None
    with pytest.raises(Stopped, match=cause):
        long_site.audit()
    assert long_site.column("frames", "status").count("audited") == len(server.images) and long_site.rows("stretches")
    server.fault = lambda request: None
    audited = long_site.audit().counts["audited"]
    assert layers(long_site) == long_site.unbroken and len(server.images) == audited


def test_a_file_of_format_1_opens_whole(tmp_path, server):
    site = Site(tmp_path, server)
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    file = GeoPackage(site.output)
    file.db.executescript("ALTER TABLE segments ADD COLUMN Rank TEXT; UPDATE segments SET Rank = 'Upazila road'")
    file.close()
    before, old = (
        site.output.read_bytes(),
        {name: site.rows(name) for name in ("frames", "roads", "hazards", "answers")},
    )
    assert len(pipeline.export(site.output, tmp_path / "high.shp").rows) == 2 and site.output.read_bytes() == before

    assert pipeline.rank(site.output) == 1
    for name, rows in old.items():
        assert [{key: new[key] for key in row} for row, new in zip(rows, site.rows(name), strict=True)] == rows
    assert (
        site.column("frames", "yaw")[:3] == [None, None, 30]
        and site.column("segments", "src_Rank")[0] == "Upazila road"
    )
    assert site.audit().counts["audited"] == 3 and not server.images


@pytest.fixture
def released(tmp_path, server):
    """An audit with reviews and a weighted ranking, as release 0.2.0 wrote it."""
    with zipfile.ZipFile(Path(__file__).with_name("format-2.zip")) as archive:
        archive.extractall(tmp_path)
    return Site(tmp_path, server)


def test_a_file_of_format_3_opens_whole(tmp_path, server):
    """Release 0.3.0 wrote it, with a review, two verdicts, two contexts, rates and a budget."""
    site = Site(tmp_path, server)
    with zipfile.ZipFile(Path(__file__).with_name("format-3.zip")) as archive:
        archive.extractall(tmp_path)
    facts = ("answers", "reviews", "verdicts", "sites", "contexts", "context_features", "rates")
    old = {name: site.rows(name) for name in facts}
    for row in old["sites"]:
        del row["anchors"]
    assert site.audit().counts["audited"] == 10 and not server.images
    for name in facts:
        assert [{key: new[key] for key in row} for row, new in zip(old[name], site.rows(name), strict=True)] == old[
            name
        ]
    assert [(row["from_m"], row["status"], row["crashes"], row["flow"]) for row in site.rows("stretches")] == [
        (400, "confirmed", 1, 900),
        (0, "treated", 0, 900),
    ]
    assert pipeline.works(site.output).priced_total == 1200


def test_a_file_of_format_2_opens_whole(released):
    released.roads = released.folder / "old roads.geojson"
    old = {name: released.rows(name) for name in ("frames", "roads", "hazards", "answers", "reviews", "photos", "runs")}
    before = released.output.read_bytes()
    assert pipeline.summary(released.output).assessed_km == 0.3 and released.output.read_bytes() == before
    with pytest.raises(InputError, match="nothing to undo"):
        pipeline.unlearn(released.output)
    assert released.output.read_bytes() == before
    pipeline.rank(released.output)
    for name, rows in old.items():
        assert [{key: new[key] for key in row} for row, new in zip(rows, released.rows(name), strict=True)] == rows
    assert [review["note"] for review in released.rows("reviews")] == ["ভাঙা", None]
    assert released.column("segments", "src_priority") == [3] * 3 and released.column("stretches", "weight")[0] == 3
    assert released.audit().counts["audited"] == 5 and not released.server.images


def test_a_verdict_of_format_3_whose_road_was_left_out_returns_with_it(tmp_path, server):
    site = Site(tmp_path, server)
    with zipfile.ZipFile(Path(__file__).with_name("format-3.zip")) as archive:
        archive.extractall(tmp_path)
    before = [(row["site_id"], row["from_m"], row["to_m"], row["status"]) for row in site.rows("stretches")]
    file = GeoPackage(site.output)
    file.db.executescript("UPDATE sites SET road = NULL; UPDATE segments SET road = 'another'")
    file.close()
    site.audit()
    assert [(row["site_id"], row["from_m"], row["to_m"], row["status"]) for row in site.rows("stretches")] == before

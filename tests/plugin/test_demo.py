import csv

from PIL import Image

from egarsa.results.styles.layers import PRIORITY_COLOURS
from tests.support.site import read_layer
from tools.demo import run_demo
from tools.package import SAMPLE, STUDENT


def test_the_demo_maps_high_where_the_scenes_are_dangerous(qgis, tmp_path):
    run_demo(tmp_path, qgis)
    with (SAMPLE / "photos.csv").open() as file:
        drawn = [row["drawn_risk"] for row in csv.DictReader(file)]
    frames = [frame for frame in read_layer(tmp_path / "audit.gpkg", "frames") if frame["status"] == "audited"]
    assert [frame["risk"] == "High" for frame in frames] == [risk == "High" for risk in drawn]
    assert all("only drawings" in frame["model_note"] for frame in frames)
    assert [segment["risk"] for segment in read_layer(tmp_path / "audit.gpkg", "segments")].count(None) == 1
    assert [frame["risk"] for frame in frames] == [
        f["risk"] for f in read_layer(SAMPLE / "audit.gpkg", "frames") if f["risk"]
    ]
    assert [row["from_m"] for row in read_layer(tmp_path / "high-risk.shp", 0)] == [300, 400, 800]
    assert (tmp_path / "works.xlsx").exists() and "only drawings" in (tmp_path / "map.html").read_text("utf-8")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")

    with Image.open(tmp_path / "map.png") as page:
        # The left half holds the map and none of the legend.
        view = page.convert("RGB").crop((0, 0, page.width // 2, page.height))
    assert {PRIORITY_COLOURS[1], PRIORITY_COLOURS[4]} <= {
        f"#{bytes(colour).hex()}" for _, colour in view.getcolors(2**24)
    }


def test_the_shipped_adapter_is_small():
    assert (STUDENT / "adapter_model.safetensors").stat().st_size < 5e6

import csv

from PIL import Image

from egarsa.results.styles import COLOURS
from tests.support.site import read_layer
from tools.demo import MODEL, run_demo


def test_the_demo_maps_high_where_the_scenes_are_dangerous(qgis, tmp_path):
    run_demo(tmp_path, qgis)
    with (tmp_path / "corridor" / "photos.csv").open() as file:
        drawn = [row["drawn_risk"] for row in csv.DictReader(file)]
    frames = [frame for frame in read_layer(tmp_path / "audit.gpkg", "frames") if frame["status"] == "audited"]
    assert [frame["risk"] == "High" for frame in frames] == [risk == "High" for risk in drawn]
    assert all("only drawings" in frame["model_note"] for frame in frames)
    assert [segment["risk"] for segment in read_layer(tmp_path / "audit.gpkg", "segments")].count(None) == 1

    with Image.open(tmp_path / "map.png") as page:
        # The left half holds the map and none of the legend.
        view = page.convert("RGB").crop((0, 0, page.width // 2, page.height))
    assert set(COLOURS.values()) <= {f"#{bytes(colour).hex()}" for _, colour in view.getcolors(2**24)}


def test_the_shipped_adapter_is_small():
    assert (MODEL / "adapter_model.safetensors").stat().st_size < 5e6

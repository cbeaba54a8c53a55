"""Draws the sample corridor: an invented road in rural Bangladesh, with a photo table."""

import csv
import json
from pathlib import Path

from egarsa.audit.vocabulary import Risk
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.feedback import Feedback
from scenes.drawing import draw
from scenes.scene import random_scene

LINE = [
    (89.3000, 24.6000),
    (89.3016, 24.6003),
    (89.3030, 24.6012),
    (89.3039, 24.6026),
    (89.3052, 24.6034),
    (89.3068, 24.6035),
    (89.3079, 24.6041),
]
# What is drawn at both stations of each 100 m segment. None is a gap in the survey.
SEGMENT_RISKS = [
    Risk.LOW,
    Risk.LOW,
    Risk.MEDIUM,
    Risk.HIGH,
    Risk.HIGH,
    Risk.MEDIUM,
    None,
    Risk.LOW,
    Risk.HIGH,
    Risk.MEDIUM,
]


def draw_corridor(folder: Path) -> None:
    """Writes road.geojson, photos.csv and the photos. Their seeds are none that the student trained on."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    road = {
        "type": "Feature",
        "properties": {"name": "Sample road"},
        "geometry": {"type": "LineString", "coordinates": LINE},
    }
    (folder / "road.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [road]}))
    corridor = sample_roads(folder / "road.geojson", RoadOptions(), Feedback())
    risks = dict(zip((segment.segment_id for segment in corridor.segments), SEGMENT_RISKS, strict=True))
    with (folder / "photos.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "latitude", "longitude", "heading", "credit", "drawn_risk"])
        for station in corridor.stations:
            if risk := risks[station.segment_id]:
                name = f"photos/{station.chain_m:04.0f}.jpg"
                draw(random_scene(f"corridor {name}", risk)).save(folder / name, quality=88)
                table.writerow([name, station.latitude, station.longitude, round(station.heading), "A drawing", risk])

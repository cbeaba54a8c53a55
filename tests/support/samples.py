"""Small inputs that many tests share."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from pyproj import Geod

from egarsa.feedback import Feedback

ROOT = Path(__file__).parents[2]
REAL_DATA = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.exists(), reason="the real test data is not beside the checkout")
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
GEOD = Geod(ellps="WGS84")


class Recorder(Feedback):
    def __init__(self):
        super().__init__()
        self.steps, self.messages = [], []

    def progress(self, stage, done, total):
        self.steps.append((stage, done, total))

    def info(self, message):
        self.messages.append(message)

    warning = info


def noise(seed, size=(96, 64)):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size)


def audit_json(risk="High", categories=("road_markings",), advice="Paint the lines.", **layout):
    hazards = [
        {"hazard_name": f"Poor {name}", "hazard_category": name, "observation": "In view.", "severity": risk}
        for name in categories
    ]
    audit = {
        "location_description": "A rural road.",
        "road_type": "single carriageway",
        "land_use": "mixed",
        "hazards": hazards,
        "critical_safety_issues": [],
        "overall_risk_level": risk,
        "additional_recommendations": advice,
    }
    return json.dumps(audit, **layout)


def record(name, risk="High", **fields):
    return {
        "record_id": str(name),
        "source": "streetview",
        "image": f"{name}.png",
        "hazards": [{"name": "Faded", "category": "road_markings", "observation": "Worn.", "severity": "High"}],
        "overall_risk_level": risk,
        "recommendation": "Paint.",
        "tasks_available": ["hazard", "risk", "recommendation"],
        "split": "test",
    } | fields


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def write_corpus(folder, train=8):
    """Records of both forms, with images of mixed sizes."""
    rows = []
    for i, split in enumerate(["train"] * train + ["val"] * 3 + ["test"] * 3):
        noise(i, (64 + 32 * (i % 3), 64)).save(folder / f"{i}.png")
        gold = {"source": "expert_gold", "tasks_available": ["hazard", "risk"], "recommendation": None}
        rows.append(record(i, ["Low", "Medium", "High"][i % 3], split=split, **(gold if i % 4 == 0 else {})))
    return write_jsonl(folder / "records.jsonl", rows)


def place(east, north=0.0):
    """Longitude and latitude, so many metres from (90, 24)."""
    longitude, _, _ = GEOD.fwd(90, 24, 90, east)
    return longitude, GEOD.fwd(90, 24, 0, north)[1]


def write_roads(path, *lines, properties=None):
    """GeoJSON from lines of (east, north) metres."""
    features = [
        {
            "type": "Feature",
            "properties": properties[i] if properties else {},
            "geometry": {"type": "LineString", "coordinates": [place(*point) for point in line]},
        }
        for i, line in enumerate(lines)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")
    return path


def save_photo(path, image, position=None, heading=None, taken=None, orientation=None, **options):
    exif = Image.Exif()
    gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    if position:
        for tag, value, signs in ((1, position[1], "NS"), (3, position[0], "EW")):
            minutes, seconds = divmod(abs(value) * 3600, 60)
            gps[tag], gps[tag + 1] = signs[value < 0], (*divmod(minutes, 60), round(seconds, 4))
    if heading is not None:
        gps[ExifTags.GPS.GPSImgDirection] = float(heading)
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "JPEG", exif=exif, quality=95, **options)
    return path


def compass_panorama(centre):
    """Red and green give each column's bearing, so that a view tells where it looks."""
    bearings = np.radians(centre + np.linspace(-180, 180, 1024, endpoint=False))
    red, green = np.meshgrid(np.sin(bearings), np.ones(512))[0], np.meshgrid(np.cos(bearings), np.ones(512))[0]
    blue = np.meshgrid(bearings, np.linspace(-1, 1, 512))[1]
    return Image.fromarray((127.5 + 127 * np.dstack([red, green, blue])).astype(np.uint8))


def bearing_of(view, column=0.5):
    red, green, _ = view.getpixel((int(column * (view.width - 1)), view.height // 2))
    return np.degrees(np.arctan2(red - 127.5, green - 127.5)) % 360

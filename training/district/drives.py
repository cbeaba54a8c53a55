"""Simulated drives through a network with dual carriageways, service roads and junctions. Positions are in metres."""

from dataclasses import dataclass

import geopandas
import numpy as np
import shapely
from scipy.signal import lfilter

from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import Corridor
from egarsa.domain import Photo, Status
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import metres_a_degree
from egarsa.imagery.frame_choice import Chooser
from egarsa.imagery.headings import with_headings
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.source import Search, Source

ORIGIN = np.array([89.5, 20.0])
MAIN_M, SIDE_M, BLOCK_M = 3000, 400, 1000
GPS_ERROR_M, GPS_RANGE_M = 5, 300


@dataclass
class Drives:
    roads: geopandas.GeoDataFrame
    photos: list[Photo]
    # The road on which each photo was taken, by image id.
    truth: dict[str, str]


class _Listed(Source):
    name = "simulated"

    def __init__(self, photos: list[Photo]) -> None:
        self.photos = with_headings(photos)

    def search(self, *_: object) -> Search:
        return Search(self.photos)

    def fetch(self, *_: object) -> None:  # type: ignore[override]
        raise NotImplementedError("Simulated drives have positions and no pixels.")


def draw_drives(seed: int, blocks: int, step_m: float = 20, driven_share: float = 1) -> Drives:
    """Each block is a winding dual carriageway with a service road beside a part of it, and three side roads.

    One drive runs down the first carriageway and turns into a side road. Another may run back on the second.
    """
    chance = np.random.default_rng(seed)
    lines: dict[str, np.ndarray] = {}
    photos, truth = [], {}
    for block in range(blocks):
        x = np.arange(0, MAIN_M + 1, 50.0)
        corner = np.array([block % 30 * (MAIN_M + BLOCK_M), block // 30 * BLOCK_M])
        main = corner + np.column_stack([x, 60 * np.sin(x / chance.uniform(300, 600))])
        first = chance.integers(5, 25)
        own = {
            "out": main,
            "back": (main + np.array([0, 14]))[::-1],
            "service": main[first : first + 20] - np.array([0, 12]),
        }
        junctions = np.sort(chance.choice(np.arange(30, 58), 3, replace=False))
        for number, (at, angle) in enumerate(zip(junctions, chance.uniform(0.7, 2.4, 3), strict=True)):
            own[f"side {number}"] = main[at] + np.outer([0, SIDE_M], [np.cos(angle), -np.sin(angle)])
        lines |= {f"{block} {name}": points for name, points in own.items()}
        trips = [[("out", main[: junctions[2] + 1]), ("side 2", own["side 2"])], [("back", own["back"])]]
        for number, trip in enumerate(trips[: chance.integers(1, 3)] if chance.random() < driven_share else []):
            legs = [shapely.LineString(points) for _, points in trip]
            steps = [shapely.line_interpolate_point(leg, np.arange(step_m / 2, leg.length, step_m)) for leg in legs]
            places = shapely.get_coordinates(np.concatenate(steps))
            names = [name for (name, _), part in zip(trip, steps, strict=True) for _ in part]
            memory = np.exp(-step_m / GPS_RANGE_M)
            shocks = chance.normal(0, GPS_ERROR_M, places.shape)
            shocks[1:] *= (1 - memory**2) ** 0.5
            places = places + lfilter([1], [1, -memory], shocks, axis=0) + chance.normal(0, 0.5, places.shape)
            for second, (name, (lon, lat)) in enumerate(zip(names, _degrees(places).tolist(), strict=True), 1):
                image_id = f"{block} {number} {second}"
                photos.append(Photo("simulated", image_id, lon, lat, sequence=f"{block} {number}", taken=2.0 * second))
                truth[image_id] = f"{block} {name}"
    fields = {"code": list(lines), "oneway": ["yes" if name.endswith(("out", "back")) else "no" for name in lines]}
    shapes = [shapely.LineString(_degrees(points)) for points in lines.values()]
    return Drives(geopandas.GeoDataFrame(fields, geometry=shapes, crs=4326), photos, truth)


def matching_trial(drives: Drives) -> dict[str, float]:
    corridor = Corridor(drives.roads, RoadOptions(road_field="code"), Feedback(), "roads")
    chooser = Chooser(corridor, [_Listed(drives.photos)], ImageryOptions())
    chooser.fill()
    rated = [(f.placement, f.view.photo) for f in chooser.frames() if f.view and f.status is Status.PENDING]
    right = [placement for placement, photo in rated if drives.truth[photo.image_id] == placement.station.road]
    driven = {
        place.placement.segment_id
        for photo, places in zip(
            drives.photos, corridor.nearby([(p.longitude, p.latitude) for p in drives.photos]), strict=True
        )
        for place in places
        if place.placement.station.road == drives.truth[photo.image_id]
    }
    return {
        "frames from another road": 1 - len(right) / len(rated),
        "driven road that is rated": len(driven & {placement.segment_id for placement in right}) / len(driven),
        "km": float(corridor.geometry.lengths_m.sum() / 1000),
    }


def _degrees(metres: np.ndarray) -> np.ndarray:
    return ORIGIN + metres / metres_a_degree(ORIGIN[1])

"""A simulated district as a real results file, through the engine's own writer. It is marked as simulated."""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import geopandas
import numpy as np
import shapely

from district.truth import SPACING_M, STATIONS_A_SEGMENT, District, road_lengths
from egarsa.audit.answer import Answer, Provenance
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import CATEGORIES, LEVELS, Risk
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.domain import Frame, Photo, Placement, Station, Status, View
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import GEOD
from egarsa.io.digest import digest
from egarsa.io.images import as_jpeg
from egarsa.planning.estimate import Integers
from egarsa.results.layout import lay_out
from egarsa.results.opening import create_file, writing
from egarsa.results.run_writer import Outcome, RunWriter
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, PhotoRow, RunRow, Settings, StretchRow
from scenes.drawing import draw
from scenes.scene import FINDINGS, Scene

# This lies in the Bay of Bengal, so that no real road can be taken for a simulated one.
ORIGIN = (89.5, 20.0)
MODEL = Provenance(
    model="SIMULATED",
    revision="1",
    weights="simulated",
    adapter=None,
    precision="simulated",
    instruction="none",
    single_hazard_instruction="none",
    image_size=512,
    scope="This district is simulated: its roads, photos and answers are not real.",
    quality="The simulated model says High for 57% of frames and is right for 73%, about as the published student is.",
)
PLACES = (
    "Mango",
    "River",
    "Market",
    "Ferry",
    "School",
    "Brickfield",
    "Canal",
    "Banyan",
    "Mill",
    "Temple",
    "Jute",
    "Pond",
)
RECORDED_AT_A_TIME = 20_000


def draw_roads(seed: int, lengths: Integers) -> geopandas.GeoDataFrame:
    """Winding roads. Each but the first branches off an earlier one, in the direction that has the most room."""
    chance, lines = np.random.default_rng([seed, 4]), list[np.ndarray]()
    for count in lengths * STATIONS_A_SEGMENT:
        others = np.concatenate(lines[-60:])[::4] if lines else None
        tries = [_wind(chance, count, lines[-60:]) for _ in range(8)]
        lines.append(max(tries, key=lambda points: _room(points, others)))
    numbers = range(1, len(lines) + 1)
    fields = {
        "code": [f"SIM-{number}" for number in numbers],
        "name": [f"{PLACES[(n - 1) % len(PLACES)]} Road (simulated)" for n in numbers],
        "aadt": (chance.lognormal(6, 0.6, len(lines)) * lengths**0.4).round(-1).astype(int),
    }
    return geopandas.GeoDataFrame(fields, geometry=list(map(shapely.LineString, lines)), crs=4326)


def _wind(chance: np.random.Generator, steps: int, earlier: list[np.ndarray]) -> np.ndarray:
    points, course = [ORIGIN], 80.0
    if earlier:
        sizes = np.array(list(map(len, earlier)))
        parent = earlier[chance.choice(len(earlier), p=sizes / sizes.sum())]
        at = chance.integers(len(parent) - 1)
        points, course = [tuple(parent[at])], GEOD.inv(*parent[at], *parent[at + 1])[0] + chance.choice([-80, 80])
    turn = drift = 0.0
    for _ in range(steps):
        turn = 0.6 * turn - 0.02 * drift + chance.normal(0, 2.5 if chance.random() > 0.03 else 15)
        drift += turn
        points.append(GEOD.fwd(*points[-1], course + drift, SPACING_M)[:2])
    return np.array(points)


def _room(points: np.ndarray, others: np.ndarray | None) -> float:
    if others is None:
        return 0
    return float(np.linalg.norm(points[1::3, None] - others, axis=2).min(axis=1).clip(max=0.008).mean())


def simulate(
    path: Path,
    seed: int = 0,
    km: float = 50,
    range_m: float = 400,
    survey: int = 0,
    gaps: float = 0.06,
    change: Callable[[District], None] = lambda district: None,
) -> District:
    """Writes a finished audit, and returns its truth. Another `survey` has the same roads and other noise.

    `gaps` is the share of the road with no imagery, and `change` may alter the truth before it is surveyed.
    """
    lengths = np.sort(road_lengths(seed, km, longest_km=km / 4))[::-1]
    district, feedback = District.draw(seed, lengths, range_m), Feedback()
    hazards = district.hazards(seed)
    change(district)
    logits = district.survey(1000 * survey + seed)
    with tempfile.TemporaryDirectory() as folder:
        draw_roads(seed, lengths).to_file(Path(folder, "roads.gpkg"))
        corridor = sample_roads(Path(folder, "roads.gpkg"), RoadOptions(road_field="code"), feedback)
    # Imagery is missing in pieces of 600 m.
    unseen = np.random.default_rng([seed, 5]).random(math.ceil(len(logits) / 12)).repeat(12) < gaps
    frames = [
        _frame(station, f"{seed} {survey}", not gap) for station, gap in zip(corridor.stations, unseen, strict=False)
    ]
    create_file(path)
    with writing(path, feedback) as file:
        with file.transaction():
            writer = RunWriter(file, MODEL, {"spacing_m": SPACING_M, "segment_m": STATIONS_A_SEGMENT * SPACING_M})
            file.change(Settings, {"crs": corridor.crs})
            lay_out(file, corridor, frames, feedback)
        outcomes = []
        for frame, own, severities in zip(frames, logits.tolist(), hazards.tolist(), strict=True):
            if frame.view:
                frame.status = Status.AUDITED
                outcomes.append(Outcome(frame, _answer(own, severities)))
        for start in range(0, len(outcomes), RECORDED_AT_A_TIME):
            writer.record(outcomes[start : start + RECORDED_AT_A_TIME])
        writer.finish("finished", frames)
        with file.transaction():
            file.change(RunRow, {"user": None})
    return district


def add_drawings(file: ResultsFile, sites: int) -> None:
    """Gives the first sites a drawing in place of a photo."""
    for frame in file.rows(FrameRow, frame_id=file.column(StretchRow, "frame_id")[:sites]):
        seen = {category for category, level in zip(CATEGORIES, frame.severities, strict=True) if level in LEVELS}
        scene = Scene(tuple(category for category in FINDINGS if category in seen), "agricultural", frame.frame_id)
        file.add(PhotoRow(frame_id=frame.frame_id, jpeg=as_jpeg(draw(scene), 512, 65)))


def _frame(station: Station, survey: str, has_image: bool) -> Frame:
    frame_id = digest(survey, station.station_id)
    placement = Placement(station, station.segment_id, station.chain_m, 0.0, station.heading)
    if not has_image:
        return Frame(frame_id, placement, None, Status.NO_IMAGERY, "No photo was taken near enough to this station.")
    photo = Photo("simulated", frame_id, station.longitude, station.latitude, credit="Simulated")
    return Frame(frame_id, placement, View(frame_id, photo, station.heading))


def _answer(logits: list[float], severities: list[int]) -> Answer:
    found = [(category, LEVELS[level - 1]) for category, level in zip(CATEGORIES, severities, strict=True) if level]
    severe = [category.label.lower() for category, level in found if level is Risk.HIGH]
    audit = {
        "location_description": "A simulated rural road.",
        "hazards": [{"name": c.label, "category": c, "observation": "Simulated.", "severity": s} for c, s in found],
        "overall_risk_level": LEVELS[logits.index(max(logits))],
        "additional_recommendations": f"Simulated advice: attend to {', '.join(severe) or 'routine maintenance'}.",
    }
    low, medium, high = (round(logit, 3) for logit in logits)
    return Answer.read(json.dumps(audit), Form.FULL, (low, medium, high))

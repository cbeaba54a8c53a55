"""What an audit would cover and cost. No model is loaded, and nothing is billed."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from egarsa.corridor.options import RoadOptions
from egarsa.domain import Status
from egarsa.feedback import Feedback
from egarsa.imagery.opening import Imagery
from egarsa.imagery.options import ImageryOptions
from egarsa.io.digest import digest
from egarsa.model.factory import read_prompt
from egarsa.model.options import ModelOptions
from egarsa.pipeline.speeds import seconds_a_frame
from egarsa.pipeline.surveying import Bill, Survey
from egarsa.results.opening import create_file, is_results_file, writing

IDENTITY = ("model", "device", "server", "profile", "prompt", "precision", "image_size")


@dataclass(frozen=True)
class Plan:
    """What an audit would cover, cost and take."""

    roads: int
    length_km: float
    segments: int
    stations: int
    # Of the segments that have an image. None if no imagery was given.
    covered_km: float | None
    # Usable ones, by source and by the year that they were taken.
    images: dict[str, int]
    years: dict[str, int]
    oldest: str | None
    newest: str | None
    # Stations whose search failed. They may have imagery.
    unresolved: int
    # Less those that the results file has answers for.
    to_audit: int
    to_bill: int
    # With all of Google's free monthly images left, and with none.
    least_usd: float
    most_usd: float
    # None until the model has run on this machine.
    seconds: float | None
    # What the billed images cost, in words.
    bill: str

    def __str__(self) -> str:
        lines = [
            f"{self.roads:,} road(s), {self.length_km:,.2f} km: {self.segments:,} segments and {self.stations:,} "
            "stations."
        ]
        if self.covered_km is None:
            lines.append("No imagery was given, so coverage is unknown.")
        else:
            sources = ", ".join(f"{count:,} from {source}" for source, count in self.images.items())
            share = self.covered_km / self.length_km
            lines.append(f"Imagery covers {self.covered_km:,.2f} km ({share:.0%}). Frames: {sources or 'none'}.")
            if self.years:
                lines.append(f"Taken in: {', '.join(f'{year} ({count:,})' for year, count in self.years.items())}.")
            if self.unresolved:
                lines.append(f"The search failed at {self.unresolved:,} station(s), which may add to this.")
            lines.append(f"To bill: {self.bill}." if self.to_bill else "Nothing to bill.")
        if self.seconds is None:
            lines.append(f"{self.to_audit:,} to audit. The time is unknown until this model has run here.")
        else:
            lines.append(
                f"{self.to_audit:,} to audit: about {_duration(self.seconds)} at this model's last speed here."
            )
        return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"


def plan(
    roads: str | Path,
    output: str | Path | None = None,
    imagery: Imagery = (),
    model: ModelOptions | None = None,
    sampling: RoadOptions | None = None,
    *,
    choice: ImageryOptions | None = None,
    photo_folder: Path | None = None,
    overwrite: bool = False,
    feedback: Feedback | None = None,
) -> Plan:
    """Works out what an audit would cover, cost and take. No model is loaded, and nothing is billed.

    Args:
        roads: A file with a line layer, in any CRS.
        output: A GeoPackage for a map of the coverage. An audit into the same file then fills it in.
        imagery: The sources, as for `audit`. Without any, only the roads are sampled.
        model: The model to plan for. The default is the one that last ran into `output`.
        sampling: How the roads are read, and the metres between stations and in a segment.
        choice: Which photos may be used.
        photo_folder: Where the file names of a table of photos start. The default is beside the table.
        overwrite: Whether answers that are no longer used may be dropped.
        feedback: Receives progress and messages, and can cancel.
    """
    feedback, path = feedback or Feedback(), Path(output) if output else None
    survey = Survey(Path(roads), imagery, sampling or RoadOptions(), choice or ImageryOptions(), photo_folder, feedback)
    with survey.locking(path, overwrite) if path else nullcontext():
        survey.choose(None, overwrite)
        if survey.chooser.stop:
            raise survey.chooser.stop
        if path:
            survey.guard_answers(path, overwrite)
            if is_results_file(path):
                with writing(path, feedback) as file, file.transaction():
                    survey.lay_out(file, is_plan=True)
            else:
                create_file(path, lambda file: survey.lay_out(file, is_plan=True))
            feedback.written()
    last = ModelOptions(**{key: value for key, value in survey.earlier.settings.items() if key in IDENTITY})
    return _figures(
        survey,
        seconds_a_frame(model or last),
        reuses_answers=not model or _alike(model, last, survey.earlier.instruction),
    )


def _alike(model: ModelOptions, last: ModelOptions, last_instruction: str | None) -> bool:
    """As far as can be told without loading either."""
    if model.prompt and digest(read_prompt(Path(model.prompt))) != last_instruction:
        return False
    one, other = (
        (m.model, bool(m.server) or m.device[:3], m.profile, bool(m.prompt), m.precision, m.image_size)
        for m in (model, last)
    )
    return one == other


def _figures(survey: Survey, speed: float | None, reuses_answers: bool) -> Plan:
    corridor = survey.corridor
    usable = [frame for frame in survey.frames if frame.view and frame.status is not Status.UNUSABLE]
    photos = [frame.view.photo for frame in usable if frame.view]
    covered = {frame.placement.segment_id for frame in usable}
    covered_m = sum(s.to_m - s.from_m for s in corridor.segments if s.segment_id in covered)
    dates = sorted(photo.captured for photo in photos if photo.captured)
    waiting = survey.waiting() if reuses_answers else usable
    to_audit, bill = len(waiting if survey.sources else corridor.stations), Bill(waiting)
    return Plan(
        roads=len({route.road for route in corridor.routes}),
        length_km=round(float(corridor.geometry.lengths_m.sum()) / 1000, 6),
        segments=len(corridor.segments),
        stations=len(corridor.stations),
        covered_km=round(covered_m / 1000, 6) if survey.sources else None,
        images=dict(Counter(photo.source for photo in photos)),
        years=dict(sorted(Counter((photo.captured or "")[:4] or "undated" for photo in photos).items())),
        oldest=min(dates, default=None),
        newest=max(dates, default=None),
        unresolved=sum(frame.status is Status.FAILED for frame in survey.frames),
        to_audit=to_audit,
        to_bill=bill.images,
        bill=str(bill),
        least_usd=round(bill.least_usd, 2),
        most_usd=round(bill.most_usd, 2),
        seconds=None if speed is None else round(speed * to_audit),
    )

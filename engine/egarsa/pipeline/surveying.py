"""What a plan and an audit share: roads to frames, against what the results file already holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.domain import STREET_VIEW, Frame, Status
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.imagery.frame_choice import Chooser
from egarsa.imagery.online.streetview_client import TERMS
from egarsa.imagery.opening import VIDEOS, Imagery, open_source, source_names
from egarsa.imagery.options import ImageryOptions
from egarsa.results.file import is_ours, locked
from egarsa.results.geopackage import GeoPackage
from egarsa.results.held import Held, read_held
from egarsa.results.writer import lay_out, record_origin


def to_bill(frames: list[Frame]) -> int:
    return sum(frame.view.photo.source == STREET_VIEW for frame in frames if frame.view)


class Survey:
    def __init__(
        self,
        roads: Path,
        imagery: Imagery,
        sampling: RoadOptions,
        choice: ImageryOptions,
        photo_folder: Path | None,
        feedback: Feedback,
    ) -> None:
        self.roads, self.feedback = roads, feedback
        self.names = source_names(imagery)
        videos = [name for name in self.names if Path(name).suffix.lower() in VIDEOS]
        if (
            len(videos) > 1
            and choice.video_start not in (None, "stamp", "end")
            and (choice.gpx or choice.video_start != "track")
        ):
            raise InputError("That --video-start would give several videos the same start. Use stamp or end.")
        self.corridor = sample_roads(roads, sampling, feedback)
        self.sources = [open_source(name, choice, photo_folder, feedback) for name in self.names]
        if any(source.billed for source in self.sources):
            feedback.warning(TERMS)
        self.chooser = Chooser(self.corridor, self.sources, choice)
        given = (roads, sampling.copy_of, choice.gpx, *self.names)
        self.inputs = [str(Path(name).resolve()) for name in given if name and Path(name).exists()]
        self.held = Held()
        self.frames: list[Frame] = []

    @contextmanager
    def claiming(self, output: Path, overwrite: bool) -> Iterator[None]:
        """Locks the results file and reads what it holds. It changes nothing."""
        if output.exists() and any(output.samefile(given) for given in self.inputs):
            raise InputError(f"{output} is an input of this audit, and is never written to. Choose another file.")
        with locked(output):
            if is_ours(output):
                self.held = read_held(output)
            elif not overwrite and output.exists() and output.stat().st_size:
                raise InputError(f"{output} exists, and is not an audit. Choose another file, or give --overwrite.")
            yield

    def choose(self, model_keys: set[str] | None, overwrite: bool) -> None:
        """Gives the stations their frames, and marks those that have an answer by this model, or by any if None."""
        held = self.held
        if overwrite:
            # Images that were of no use get another chance.
            held.views, held.unusable = [view for view in held.views if view.frame_id not in held.unusable], {}
        self.chooser.keep(held.views, held.unusable, held.reviewed)
        self.chooser.fill()
        self.frames = self.chooser.frames()
        for frame in self.waiting():
            if (key := self.held.answers.get(frame.frame_id)) and (model_keys is None or key in model_keys):
                frame.status = Status.AUDITED
        if lost := len(held.reviewed and held.reviewed - {frame.frame_id for frame in self.frames}):
            self.feedback.warning(f"{lost} reviewed frame(s) are not among these. The file keeps their reviews.")
        if self.sources and not self.chooser.unresolved and not any(frame.view for frame in self.frames):
            offset = self.corridor.options.max_offset_m
            self.feedback.warning(
                "All the photos near these roads are too old, or undated."
                if self.chooser.too_old
                else f"No photo lies within {offset:g} m of these roads. Check both positions."
            )

    def guard_answers(self, output: Path, overwrite: bool) -> None:
        held = len(self.held.answers)
        dropped = held - sum(frame.status is Status.AUDITED for frame in self.frames)
        # Not for a run that cannot even begin, as with a mistyped key.
        if dropped and self.chooser.stop:
            raise self.chooser.stop
        if dropped and not overwrite:
            raise InputError(
                f"This would drop {dropped} of the {held} answers in {output}: the roads, spacing, imagery or "
                "model differ. Choose another file, or give --overwrite."
            )

    def waiting(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.view and frame.status is Status.PENDING]

    def lay_out(self, file: GeoPackage, is_plan: bool = False) -> None:
        record_origin(file, self.corridor.crs, self.inputs)
        lay_out(file, self.corridor.segments, self.frames, self.feedback, is_plan)

"""What a plan and an audit share: roads to frames, against what the results file already holds."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.domain import SET_ASIDE, Frame, Status
from egarsa.errors import InputError
from egarsa.feedback import Feedback, Message
from egarsa.imagery.frame_choice import Chooser
from egarsa.imagery.opening import VIDEOS, Imagery, open_sources, source_names
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.registry import SERVICES, is_billed
from egarsa.results.earlier_runs import EarlierRuns, read_earlier_runs
from egarsa.results.export.field_project import is_field_data
from egarsa.results.layout import keeping_answers, lay_out, lay_out_drives
from egarsa.results.opening import is_results_file, locked, reading
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import Settings


class Bill:
    """The images of some frames that a service charges for."""

    def __init__(self, frames: list[Frame], limit: int | None = None) -> None:
        billed = [frame.view.photo.source for frame in frames if frame.view and is_billed(frame.view.photo.source)]
        self.counts = [(SERVICES[source], count) for source, count in Counter(billed[:limit]).items()]
        self.images = sum(count for _, count in self.counts)
        # With none of the month's free images left, and with all of them.
        self.most_usd = sum(count * entry.usd_per_image for entry, count in self.counts)
        self.least_usd = sum(max(0, n - entry.free_images_a_month) * entry.usd_per_image for entry, n in self.counts)

    def __str__(self) -> str:
        return "; ".join(entry.price(count) for entry, count in self.counts)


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
        self.sources = [own for name in self.names for own in open_sources(name, choice, photo_folder, feedback)]
        for source in self.sources:
            if source.name in SERVICES and (terms := SERVICES[source.name].terms):
                feedback.warning(Message("terms", terms))
        self.chooser = Chooser(self.corridor, self.sources, choice)
        given = (roads, sampling.copy_of, choice.gpx, *self.names)
        self.inputs = [str(Path(name).resolve()) for name in given if name and Path(name).exists()]
        self.earlier = EarlierRuns()
        self.frames: list[Frame] = []

    @contextmanager
    def locking(self, output: Path, overwrite: bool) -> Iterator[None]:
        """Locks the results file and reads what it holds. It changes nothing."""
        if output.exists() and any(output.samefile(given) for given in self.inputs):
            raise InputError(f"{output} is an input of this audit, and is never written to. Choose another file.")
        with locked(output):
            if is_results_file(output):
                with reading(output) as file:
                    self.earlier = read_earlier_runs(file)
                self._warn_of_other_fields()
            elif output.exists() and is_field_data(output):
                raise InputError(f"{output} is for verdicts from the field. Choose another file.")
            elif not overwrite and output.exists() and output.stat().st_size:
                raise InputError(f"{output} exists, and is not an audit. Choose another file, or give --overwrite.")
            yield

    def _warn_of_other_fields(self) -> None:
        """They lose no answer, so nothing else would show that a continued run renames the roads."""
        for name, effect in {"road_field": "names", "start_field": "chainages"}.items():
            if (last := self.earlier.settings.get(name)) and last != getattr(self.corridor.options, name):
                self.feedback.warning(f"The last run took the roads' {effect} from {last}. This one changes them.")

    def choose(self, model_keys: set[str] | None, overwrite: bool) -> None:
        """Gives the stations their frames, and marks those that have an answer by this model, or by any if None."""
        earlier = self.earlier
        if overwrite:
            # Images that were of no use get another chance.
            earlier.views, earlier.unusable = (
                [view for view in earlier.views if earlier.unusable.get(view.frame_id) in (None, SET_ASIDE)],
                {},
            )
        self.chooser.keep(earlier.views, earlier.unusable, earlier.reviewed, earlier.roads)
        self.chooser.fill()
        self.frames = self.chooser.frames()
        for frame in self.waiting():
            if (key := self.earlier.answers.get(frame.frame_id)) and (model_keys is None or key in model_keys):
                frame.status = Status.AUDITED
        if set_aside := sum(frame.reason == SET_ASIDE for frame in self.frames):
            self.feedback.warning(
                f"{set_aside:,} frame(s) proved to be of another road or place. The file keeps their answers and "
                "reviews, and they no longer count."
            )
        if newer := self.chooser.newer_photos({view.frame_id for view in earlier.views}):
            self.feedback.warning(
                f"{newer:,} newer photo(s) are not used, since their stations are already audited. To see what "
                "changed, audit the new survey into a new file, and run `egarsa compare`."
            )
        if not self.chooser.options.both_directions and (stations := self.chooser.stations_with_another_way()):
            self.feedback.info(
                f"{stations:,} station(s) also have a photo that faces the other way. A hazard that shows only in "
                "that direction is missed, unless you audit both directions (--both-directions)."
            )
        if lost := len(earlier.reviewed and earlier.reviewed - {frame.frame_id for frame in self.frames}):
            self.feedback.warning(f"{lost} reviewed frame(s) are not among these. The file keeps their reviews.")
        if self.sources and not self.chooser.unresolved and not any(frame.view for frame in self.frames):
            offset = self.corridor.options.max_offset_m
            self.feedback.warning(
                "All the photos near these roads are too old, or undated."
                if self.chooser.too_old
                else f"No photo lies within {offset:g} m of these roads. Check both positions."
            )

    def guard_answers(self, output: Path, overwrite: bool) -> None:
        stored = len(self.earlier.answers)
        dropped = stored - len(self.earlier.answers.keys() & keeping_answers(self.frames))
        # Not for a run that cannot even begin, as with a mistyped key.
        if dropped and self.chooser.stop:
            raise self.chooser.stop
        if dropped and not overwrite:
            raise InputError(
                f"This would drop {dropped} of the {stored} answers in {output}: the roads, spacing, imagery or "
                "model differ. Choose another file, or give --overwrite."
            )
        if dropped:
            self.feedback.warning(f"{dropped:,} of the {stored:,} answers in {output.name} are dropped.")

    def waiting(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.view and frame.status is Status.PENDING]

    def lay_out(self, file: ResultsFile, is_plan: bool = False) -> None:
        # Exports take their default CRS from here, and never replace these inputs.
        file.change(
            Settings,
            {"crs": self.corridor.crs, "inputs": json.dumps(self.inputs), "folder": str(file.path.resolve().parent)},
        )
        lay_out(file, self.corridor, self.frames, self.feedback, is_plan)
        lay_out_drives(file, self.chooser.photos_found() if is_plan else ())

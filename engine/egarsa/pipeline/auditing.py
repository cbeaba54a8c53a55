"""An audit from end to end: roads, then frames, then answers, then the results file."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

from PIL import Image

from egarsa.audit.answer import Fingerprint, Provenance
from egarsa.corridor.options import RoadOptions
from egarsa.domain import Frame, Status, View
from egarsa.errors import Cancelled, InputError, Stopped
from egarsa.feedback import Feedback, Message
from egarsa.imagery.fetching import MAX_FAILURES_IN_A_ROW, Gatherer
from egarsa.imagery.opening import Imagery
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.quality import screened
from egarsa.imagery.registry import DEFAULT_BUDGET, is_billed, may_be_stored
from egarsa.imagery.source import Budget, NoFrame, Source
from egarsa.model.adapted import AdaptedAuditor
from egarsa.model.auditor import Auditor, changed_weights, checked_fingerprint
from egarsa.model.factory import open_auditor
from egarsa.model.options import ModelOptions
from egarsa.pipeline.reviewing import small_photo, supply_photos
from egarsa.pipeline.rounds import rounds
from egarsa.pipeline.speeds import remember_speed
from egarsa.pipeline.surveying import Bill, Survey
from egarsa.results.opening import create_file, is_results_file, writing
from egarsa.results.run_writer import Outcome, RunWriter, count_statuses

# A round of frames fills the model's batch at least so many times.
ROUND_BATCHES = 4


@dataclass(frozen=True)
class Summary:
    """How an audit ended."""

    output: Path
    # The number of frames with each status.
    counts: dict[str, int]
    provenance: Provenance


def audit(
    roads: str | Path,
    output: str | Path,
    imagery: Imagery,
    model: ModelOptions | None = None,
    sampling: RoadOptions | None = None,
    *,
    choice: ImageryOptions | None = None,
    photo_folder: Path | None = None,
    budget: int = DEFAULT_BUDGET,
    max_frames: int | None = None,
    overwrite: bool = False,
    feedback: Feedback | None = None,
) -> Summary:
    """Audits a road layer into a GeoPackage, or continues the audit that is already there.

    Args:
        roads: A file with a line layer, in any CRS.
        output: The GeoPackage to write.
        imagery: One source or several, in order of preference. Each is "mapillary", "panoramax", "streetview", a
            folder of geotagged photos, a table of photos, or a video.
        model: The model, and where it runs. The default is eg-arsa on the GPU.
        sampling: How the roads are read, and the metres between stations and in a segment.
        choice: Which photos may be used.
        photo_folder: Where the file names of a table of photos start. The default is beside the table.
        budget: The most images that this run may be billed for.
        max_frames: The most frames that this run fetches and audits. They are chosen to find the worst road.
        overwrite: Whether answers that are no longer used may be dropped, or another file replaced.
        feedback: Receives progress and messages, and can cancel.

    Raises:
        InputError: The input was refused, and nothing was changed.
        Stopped: The run could not go on. All results so far are written.
    """
    output, feedback = Path(output), feedback or Feedback()
    model, sampling, choice = model or ModelOptions(), sampling or RoadOptions(), choice or ImageryOptions()
    if max_frames is not None and max_frames < 1:
        raise InputError("--max-frames must be at least 1.")
    survey = Survey(Path(roads), imagery, sampling, choice, photo_folder, feedback)
    if not survey.sources:
        raise InputError("An audit needs imagery.")
    with survey.locking(output, overwrite):
        auditor = open_auditor(model, feedback)
        feedback.warning(Message("model_notice", auditor.provenance.notice))
        survey.choose(auditor.provenance.compatible_keys, overwrite)
        fingerprint = _check_fingerprint(survey, auditor, output, overwrite)
        survey.guard_answers(output, overwrite)
        if (bill := Bill(survey.waiting(), max_frames)).images > budget:
            raise InputError(f"This run would fetch {bill}. To go on, raise --budget from {budget:,}.")

        if not is_results_file(output):
            create_file(output)
        inputs = {
            "roads": Path(roads).resolve(),
            "imagery": [Path(name).resolve() if Path(name).exists() else name for name in survey.names],
        }
        with writing(output, feedback) as file:
            settings = inputs | asdict(sampling) | asdict(choice) | asdict(model) | fingerprint
            with file.transaction():
                run = _Run(survey, auditor, RunWriter(file, auditor.provenance, settings), budget, max_frames)
                survey.lay_out(file)
            try:
                run.audit_all()
            except Stopped as stop:
                run.writer.finish("cancelled" if isinstance(stop, Cancelled) else f"stopped: {stop}", survey.frames)
                raise
            finally:
                remember_speed(model, run.answered, time.monotonic() - run.started)
            run.writer.finish(
                "stopped at the most frames" if survey.waiting() and run.limit == 0 else "finished", survey.frames
            )
            supply_photos(file, output.parent, feedback)
    return Summary(output, count_statuses(survey.frames), auditor.provenance)


def _check_fingerprint(survey: Survey, auditor: Auditor, output: Path, overwrite: bool) -> dict[str, object]:
    """Keeps two models' answers out of one file, where a server has changed the weights behind a name."""
    audited = [frame for frame in survey.frames if frame.status is Status.AUDITED]
    stored = survey.earlier.settings.get("fingerprint") if audited else None
    if not (survey.waiting() or overwrite):
        return {"fingerprint": stored}
    earlier = Fingerprint(**stored) if stored else None
    latest = checked_fingerprint(auditor.fingerprint, earlier, output)
    if earlier and latest is not earlier:
        if not overwrite:
            raise changed_weights(auditor, output)
        for frame in audited:
            frame.status = Status.PENDING
    return {"fingerprint": latest and latest.model_dump()}


class _Run:
    def __init__(self, survey: Survey, auditor: Auditor, writer: RunWriter, budget: int, limit: int | None) -> None:
        self.survey, self.writer, self.budget, self.limit = survey, writer, Budget(budget), limit
        for source in survey.sources:
            source.budget = self.budget
        # New frames are rated by the head that the audit has learned, like the others.
        self.auditor = AdaptedAuditor(auditor, writer.head) if writer.head else auditor
        self.feedback = survey.feedback
        self.started = time.monotonic()
        self.done = self.total = self.answered = self.failures = 0

    def audit_all(self) -> None:
        """Goes round again for as long as frames that proved of no use have others to take their place."""
        survey, chooser = self.survey, self.survey.chooser
        while True:
            self.feedback.written()
            if chooser.stop:
                raise chooser.stop
            if (bill := Bill(survey.waiting(), self.limit)).images:
                if not self.budget.spend(bill.images):
                    raise Stopped(f"Replacing unusable frames would fetch {bill}. To go on, raise --budget.")
                self.feedback.info(f"Fetching {bill}.")
            self._audit_waiting()
            if self.limit == 0:
                return
            chooser.fill()
            frames = chooser.frames()
            if frames == survey.frames and not chooser.stop:
                return
            survey.frames = frames
            with self.writer.file.transaction():
                survey.lay_out(self.writer.file)

    def _audit_waiting(self) -> None:
        survey, source_of = self.survey, self.survey.chooser.source_of
        waiting = survey.waiting()
        self.total += len(waiting[: self.limit])
        self.feedback.progress("Auditing frames", self.done, self.total)
        fetchers = {
            source: Gatherer(self.feedback, source.workers, is_billed(source.name)) for source in survey.sources
        }
        least = ROUND_BATCHES * self.auditor.batch_size
        for frames in rounds(self.writer.file, survey.frames, survey.earlier.failed, least, self.limit):
            frames = frames[: self.limit]
            for source, fetcher in fetchers.items():
                self._audit([frame for frame in frames if source_of[frame.frame_id] is source], source, fetcher)
            if self.limit is not None:
                self.limit -= len(frames)
                if not self.limit:
                    break
        for source in survey.sources:
            own = [f for f in waiting if source_of[f.frame_id] is source and f.status is not Status.PENDING]
            if len(gone := [frame for frame in own if frame.status is Status.NO_IMAGERY]) > max(3, len(own) / 2):
                self._suspect_outage(source, gone)

    def _suspect_outage(self, source: Source, gone: list[Frame]) -> None:
        """Nothing is bought in the place of free images that may soon be back."""
        source_of = self.survey.chooser.source_of
        audited = (f for f in self.survey.frames if f.status is Status.AUDITED and source_of[f.frame_id] is source)
        if (known := next(audited, None)) and source.still_delivers(cast(View, known.view)):
            return
        warning = f"{source.name} lists {len(gone)} images that it does not deliver. It may be down."
        sources = self.survey.sources
        if any(is_billed(later.name) for later in sources[sources.index(source) + 1 :]):
            for frame in gone:
                frame.status = Status.FAILED
            self.writer.record([Outcome(frame) for frame in gone])
            warning += " The same run again retries them, and nothing is bought in their place."
            warning += "" if known else " If they are gone for good, leave this source out."
        self.feedback.warning(warning)

    def _audit(self, frames: list[Frame], source: Source, fetcher: Gatherer) -> None:
        if not frames:
            return
        # Images that arrived are paid for, so they are audited even if the source has since refused.
        for finished in self.auditor.stream(self._images(fetcher, frames)):
            for (frame, _), answer in finished:
                frame.status, frame.reason = Status.AUDITED if answer.audit else Status.FAILED, answer.fault
                self.failures = 0 if answer.audit else self.failures + 1
                self.answered += bool(answer.audit)
            self._record([Outcome(frame, answer, photo) for (frame, photo), answer in finished])
            if self.failures >= MAX_FAILURES_IN_A_ROW and is_billed(source.name) and self.done < self.total:
                raise Stopped(
                    f"The model failed on {self.failures} frames in a row, so no more are bought: {answer.fault}"
                )
        if fetcher.stop:
            raise fetcher.stop

    def _images(
        self, gatherer: Gatherer, frames: list[Frame]
    ) -> Iterator[tuple[tuple[Frame, bytes | None], Image.Image] | None]:
        """Fetched and decoded while the model works. A frame that yields no image is recorded here."""

        def fetch(frame: Frame) -> tuple[bytes | None, Image.Image]:
            source = self.survey.chooser.source_of[frame.frame_id]
            image = screened(source.fetch(cast(View, frame.view), self.auditor.provenance.image_size))
            return small_photo(image) if may_be_stored(source.name) else None, image

        for arrival in gatherer.stream(fetch, frames):
            frame, result = arrival or (None, None)
            if frame and isinstance(result, tuple):
                yield (frame, result[0]), result[1]
                continue
            if frame and isinstance(result, NoFrame) and result.status is not Status.PENDING:
                frame.status, frame.reason = result.status, str(result)
                self._record([Outcome(frame)])
            yield None

    def _record(self, outcomes: list[Outcome]) -> None:
        self.writer.record(outcomes)
        self.done += len(outcomes)
        self.feedback.written()
        self.feedback.progress("Auditing frames", self.done, self.total)

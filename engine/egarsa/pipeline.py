"""An audit from end to end: roads, then frames, then answers, then the results file."""

from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image

from egarsa.audit.answer import Answer, Provenance
from egarsa.corridor.sampling import RoadOptions, sample_roads
from egarsa.errors import Cancelled, InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.choosing import choose_frames
from egarsa.imagery.gathering import MAX_FAILURES_IN_A_ROW, Gatherer
from egarsa.imagery.own_photos import OwnPhotos
from egarsa.imagery.screening import screened
from egarsa.imagery.source import NoFrame, Source
from egarsa.imagery.streetview import StreetView
from egarsa.imagery.streetview_client import FREE_IMAGES_A_MONTH, TERMS, price
from egarsa.model.auditor import Auditor, ModelOptions, open_auditor
from egarsa.results.file import Held, create_file, is_ours, locked, read_held, writing
from egarsa.results.writer import RunWriter
from egarsa.survey import Frame, Status

__all__ = ["ModelOptions", "RoadOptions", "Summary", "audit"]


@dataclass(frozen=True)
class Summary:
    output: Path
    # Frames by status.
    counts: dict[str, int]
    provenance: Provenance


def audit(
    roads: str | Path,
    output: str | Path,
    imagery: str | Path,
    model: ModelOptions | None = None,
    sampling: RoadOptions | None = None,
    *,
    photo_folder: Path | None = None,
    budget: int = FREE_IMAGES_A_MONTH,
    overwrite: bool = False,
    feedback: Feedback | None = None,
) -> Summary:
    """Audits a road layer into a GeoPackage, or continues the audit that is already there.

    `imagery` is "streetview", a folder of geotagged photos, or a table of photos whose relative file names
    start at `photo_folder`. `budget` is the most images that this run may be billed for.

    Raises InputError with nothing changed, or Stopped with all results so far written.
    """
    roads, output = Path(roads), Path(output)
    model, sampling, feedback = model or ModelOptions(), sampling or RoadOptions(), feedback or Feedback()
    if output.exists() and any(Path(given).exists() and output.samefile(given) for given in (roads, imagery)):
        raise InputError(f"{output} is an input of this audit, and is never written to. Choose another file.")
    corridor = sample_roads(roads, sampling, feedback)
    source = _open_source(str(imagery), photo_folder, feedback)

    with locked(output):
        ours = is_ours(output)
        if not ours and not overwrite and output.exists() and output.stat().st_size:
            raise InputError(f"{output} exists, and is not an audit. Choose another file, or give --overwrite.")
        held = read_held(output) if ours else Held()
        auditor = open_auditor(model, feedback)
        feedback.warning(auditor.provenance.notice)

        search = source.search(corridor, held.photos, feedback)
        frames = choose_frames(corridor, source, search, held.photos)
        answers = _carry_over(frames, held, auditor.provenance, source.billed)
        if (dropped := len(held.answers) - len(answers)) and not overwrite:
            raise InputError(
                f"This run would drop {dropped} of the {len(held.answers)} answers in {output}: its roads, "
                "spacing, imagery or model differ. Choose another file, or give --overwrite."
            )
        waiting = [frame for frame in frames if frame.photo and frame.status is Status.PENDING]
        if source.billed:
            _check_budget(len(waiting), budget, feedback)
        if not search.stop and not search.unresolved and not any(frame.photo for frame in frames):
            feedback.warning(f"No photo lies within {sampling.max_offset_m:g} m of these roads. Check both positions.")

        if not ours:
            create_file(output)
        settings = {"roads": roads, "imagery": imagery, **asdict(sampling), **asdict(model)}
        with writing(output, feedback) as file:
            writer = RunWriter(file, corridor.segments, frames, auditor.provenance)
            writer.start(answers, settings)
            feedback.written()
            try:
                if search.stop:
                    raise search.stop
                _audit_frames(waiting, source, auditor, writer, feedback)
            except Stopped as stop:
                writer.finish("cancelled" if isinstance(stop, Cancelled) else f"stopped: {stop}")
                raise
            writer.finish("finished")
    return Summary(output, writer.counts(), auditor.provenance)


def _open_source(imagery: str, photo_folder: Path | None, feedback: Feedback) -> Source:
    if imagery == StreetView.name:
        feedback.warning(TERMS)
        return StreetView()
    if not Path(imagery).exists():
        raise InputError(f"The imagery {imagery} is not streetview, a folder of photos or a table of photos.")
    return OwnPhotos(Path(imagery), photo_folder, feedback)


def _carry_over(frames: list[Frame], held: Held, provenance: Provenance, billed: bool) -> dict[str, Answer]:
    """Marks the frames that need no more work, and returns their answers by frame id."""
    answers = {}
    for frame in frames:
        if frame.status is not Status.PENDING:
            continue
        if answer := held.answers.get((frame.frame_id, provenance.key)):
            frame.status, answers[frame.frame_id] = Status.AUDITED, answer
        elif billed and frame.frame_id in held.unusable:
            frame.status, frame.reason = Status.UNUSABLE, held.unusable[frame.frame_id]
    return answers


def _check_budget(images: int, budget: int, feedback: Feedback) -> None:
    if images > budget:
        raise InputError(f"This run would fetch {price(images)}. To go on, raise --budget from {budget:,}.")
    feedback.info(f"Fetching {price(images)}.")


def _audit_frames(frames: list[Frame], source: Source, auditor: Auditor, writer: RunWriter, feedback: Feedback) -> None:
    gatherer = Gatherer(feedback)
    size = auditor.provenance.image_size
    done = failures = 0
    while batch := frames[done : done + auditor.batch_size]:
        feedback.progress("Auditing frames", done, len(frames))
        ready: list[tuple[Frame, Image.Image]] = []
        for frame, image in zip(batch, gatherer.map(lambda f: screened(source.fetch(f, size)), batch), strict=True):
            if isinstance(image, NoFrame):
                frame.status, frame.reason = image.status, str(image)
            else:
                ready.append((frame, image))
        answers = {}
        try:
            # Images that arrived are paid for, so they are audited even if the source has since refused.
            for (frame, _), answer in zip(ready, auditor.audit([image for _, image in ready]), strict=True):
                frame.status, frame.reason = Status.AUDITED if answer.audit else Status.FAILED, answer.fault
                answers[frame.frame_id] = answer
                failures = 0 if answer.audit else failures + 1
        finally:
            writer.record(batch, answers)
            feedback.written()
        if gatherer.stop:
            raise gatherer.stop
        done += len(batch)
        if failures >= MAX_FAILURES_IN_A_ROW and source.billed and done < len(frames):
            raise Stopped(f"The model failed on {failures} frames in a row, so no more are bought: {answer.fault}")
    feedback.progress("Auditing frames", done, len(frames))

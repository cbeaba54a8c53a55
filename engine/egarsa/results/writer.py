"""A plan's and a run's writes to a results file. Each answer is durable once it is recorded."""

import getpass
import json
import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from egarsa import __version__
from egarsa.audit.answer import Answer, Provenance
from egarsa.domain import Frame, Segment, Status
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.results.fields import TABLES
from egarsa.results.findings import caveat, last_run, refresh_frames, refresh_segments
from egarsa.results.geopackage import GeoPackage
from egarsa.results.rows import lay_out_frames, lay_out_roads, lay_out_segments
from egarsa.results.stretches import rank_stretches, set_ranking
from egarsa.results.styles import write_styles

# Ranking reads every High segment, so a run waits so many times as long as it took before it ranks again.
RANKING_PAUSE = 30


def record_origin(file: GeoPackage, crs: str, inputs: list[str]) -> None:
    """For exports: their default CRS, and the files that they must never replace."""
    file.db.execute("UPDATE egarsa SET crs = ?, inputs = ?", (crs, json.dumps(inputs)))


def lay_out(
    file: GeoPackage, segments: list[Segment], frames: list[Frame], feedback: Feedback, is_plan: bool = False
) -> None:
    """Rebuilds every layer, within the caller's transaction. Only the answers of audited frames are kept."""
    audited = {frame.frame_id for frame in frames if frame.status is Status.AUDITED}
    dropped = [(row[0],) for row in file.db.execute("SELECT frame_id FROM answers") if row[0] not in audited]
    file.db.executemany("DELETE FROM answers WHERE frame_id = ?", dropped)
    file.db.executemany("DELETE FROM photos WHERE frame_id = ?", dropped)
    run = None if is_plan and not audited else last_run(file)
    file.db.execute("DELETE FROM hazards")
    lay_out_frames(file, frames)
    lay_out_segments(file, segments)
    lay_out_roads(file, segments, *((run["model"], run["scope"]) if run else (None, None)))
    refresh_frames(file, audited | {row[0] for row in file.db.execute("SELECT frame_id FROM reviews")})
    refresh_segments(file, {frame.placement.segment_id for frame in frames if frame.view})
    try:
        set_ranking(file, None, file.db.execute("SELECT weight FROM egarsa").fetchone()[0])
    except InputError as error:
        set_ranking(file, None, "")
        feedback.warning(f"The ranking is no longer weighted. {error}")
    rank_stretches(file)
    write_styles(file, caveat(run))
    notice = f"{caveat(run)} {run['quality']}" if run else "A plan: nothing is rated yet."
    file.db.execute("UPDATE gpkg_contents SET description = ? WHERE data_type = 'features'", (notice,))


class RunWriter:
    def __init__(self, file: GeoPackage, model: Provenance) -> None:
        self.file, self.model = file, model
        self.run_id = self.tokens = self.overruled = 0
        self.next_ranking = 0.0

    def begin(self, settings: dict[str, Any]) -> None:
        """Within the transaction that first lays the run out, so that answers never stand under another's name."""
        model = self.model
        run = model.model_dump(include=set(TABLES["runs"])) | {
            "started": now(),
            "outcome": "unfinished",
            "user": user_name(),
            "engine": __version__,
            "settings": json.dumps(settings, default=str, ensure_ascii=False),
            "prompt": model.instruction,
            "offsets": json.dumps(model.offsets),
            "model_key": model.key,
        }
        self.run_id = self.file.insert("runs", [run])

    def record(self, outcomes: list[tuple[Frame, Answer | None, bytes | None]]) -> None:
        """Writes frames as they now stand, each with its answer and small photo, and all that derives from them."""
        file = self.file
        with file.transaction():
            for frame, answer, photo in outcomes:
                file.update("frames", "frame_id", frame.frame_id, {"status": frame.status, "reason": frame.reason})
                if answer:
                    self.tokens += answer.tokens
                    self.overruled += answer.overruled
                if answer and answer.audit:
                    file.insert("answers", [self._answer_row(frame, answer)])
                    file.insert("photos", [{"frame_id": frame.frame_id, "jpeg": photo}] if photo else [])
            segment_ids = refresh_frames(file, [frame.frame_id for frame, _, _ in outcomes])
            refresh_segments(file, segment_ids)
            self._keep_only_the_worst_photos(segment_ids)
            if (started := time.monotonic()) >= self.next_ranking:
                rank_stretches(file)
                self.next_ranking = started + RANKING_PAUSE * (time.monotonic() - started)

    def finish(self, outcome: str, frames: list[Frame]) -> None:
        ending = {"finished": now(), "outcome": outcome, "tokens": self.tokens, "overruled": self.overruled}
        with self.file.transaction():
            rank_stretches(self.file)
            self.file.update("runs", "fid", self.run_id, ending | count_statuses(frames))

    def _keep_only_the_worst_photos(self, segment_ids: Iterable[str]) -> None:
        self.file.db.executemany(
            "DELETE FROM photos WHERE frame_id IN (SELECT f.frame_id FROM frames f JOIN segments s USING (segment_id) "
            "WHERE segment_id = ? AND (s.risk IS NOT 'High' OR s.frame_id != f.frame_id))",
            [(segment_id,) for segment_id in segment_ids],
        )

    def _answer_row(self, frame: Frame, answer: Answer) -> dict[str, Any]:
        return {
            "frame_id": frame.frame_id,
            "model_key": self.model.key,
            "answer": answer.text,
            "logits": json.dumps(answer.risk_logits),
            "served_by": answer.served_by,
            "run_id": self.run_id,
            "tokens": answer.tokens,
            "overruled": answer.overruled,
        }


def count_statuses(frames: list[Frame]) -> dict[str, int]:
    counts = Counter(frame.status for frame in frames)
    return {str(status): counts[status] for status in Status}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return None

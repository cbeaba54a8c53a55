"""A run's writes to a results file. Each answer is durable once it is recorded."""

import getpass
import json
import time
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from egarsa import __version__
from egarsa.audit.answer import Answer, Provenance
from egarsa.audit.head import Head
from egarsa.audit.vocabulary import Risk
from egarsa.domain import Frame, Status
from egarsa.results.derived.refresh import refresh, refresh_ranking
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import AnswerRow, FrameRow, PhotoRow, RunRow, SegmentRow, Settings

# Ranking reads the whole audit, so a run waits so many times as long as it took before it ranks again.
RANKING_PAUSE = 30
CHECKPOINT_S = 2


@dataclass(frozen=True)
class Outcome:
    """A frame as it now stands, with its answer and its small photo if it has them."""

    frame: Frame
    answer: Answer | None = None
    photo: bytes | None = None


class RunWriter:
    def __init__(self, file: ResultsFile, model: Provenance, settings: dict[str, Any]) -> None:
        """Call this in the transaction that lays the run out, so that no answer stands under another model's name."""
        self.file = file
        self.run = RunRow(
            **model.model_dump(include={"model", "scope", "quality", "revision", "adapter", "precision", "image_size"}),
            started=now(),
            user=user_name(),
            engine=__version__,
            settings=json.dumps(settings, default=str, ensure_ascii=False),
            prompt=model.instruction,
            offsets=json.dumps(model.offsets),
            model_key=model.key,
        )
        # A head that was learned from reviews stays only for as long as the model does.
        last, stored = file.last_run(), file.settings().head
        is_same_model = last and last.model_key in model.compatible_keys
        self.head = Head.model_validate_json(stored) if stored and is_same_model else None
        if not self.head:
            file.change(
                Settings, {"head": None, "learned_from": json.dumps(model.learned_from) if model.learned_from else None}
            )
        file.add(self.run)
        self.tokens = self.overruled = 0
        self.next_ranking = self.next_checkpoint = 0.0

    def record(self, outcomes: list[Outcome]) -> None:
        file = self.file
        with file.transaction():
            for outcome in outcomes:
                frame = outcome.frame
                file.change(FrameRow, {"status": frame.status, "reason": frame.reason}, frame_id=frame.frame_id)
                if outcome.answer:
                    self._add_answer(frame, outcome.answer, outcome.photo)
            segments = refresh(file, [outcome.frame.frame_id for outcome in outcomes], ranking=False)
            self._keep_only_the_worst_photos(segments)
            if (started := time.monotonic()) >= self.next_ranking:
                refresh_ranking(file, remember_ids=False)
                self.next_ranking = started + RANKING_PAUSE * (time.monotonic() - started)
        # After a kill, people copy the main file alone.
        if time.monotonic() >= self.next_checkpoint:
            file.checkpoint()
            self.next_checkpoint = time.monotonic() + CHECKPOINT_S

    def finish(self, outcome: str, frames: list[Frame]) -> None:
        counts: dict[str, Any] = count_statuses(frames)
        run = replace(self.run, finished=now(), outcome=outcome, tokens=self.tokens, overruled=self.overruled, **counts)
        with self.file.transaction():
            self.file.save([run])
            refresh_ranking(self.file)

    def _add_answer(self, frame: Frame, answer: Answer, photo: bytes | None) -> None:
        self.tokens += answer.tokens
        self.overruled += answer.overruled
        if not answer.audit:
            return
        row = AnswerRow(
            frame_id=frame.frame_id,
            model_key=self.run.model_key,
            answer=answer.text,
            logits=json.dumps(answer.risk_logits),
            adapted=json.dumps(answer.adapted_logits) if answer.adapted_logits else None,
            served_by=answer.served_by,
            run_id=self.run.fid,
            tokens=answer.tokens,
            overruled=answer.overruled,
        )
        self.file.add(row)
        if photo:
            self.file.add(PhotoRow(frame_id=frame.frame_id, jpeg=photo))

    def _keep_only_the_worst_photos(self, segments: list[SegmentRow]) -> None:
        frame_ids = self.file.column(FrameRow, "frame_id", segment_id=[segment.segment_id for segment in segments])
        kept = {segment.frame_id for segment in segments if segment.risk == Risk.HIGH}
        self.file.delete(PhotoRow, frame_id=set(frame_ids) - kept)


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

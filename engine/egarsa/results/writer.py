"""One run's writes to a results file. Each batch of answers is durable once it is recorded."""

import getpass
import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from egarsa import __version__
from egarsa.audit.answer import Answer, Provenance
from egarsa.results.fields import TABLES, attribute_names
from egarsa.results.geopackage import GeoPackage, quoted
from egarsa.results.rows import Row, frame_row, hazard_rows, road_lengths, road_row, segment_row
from egarsa.results.styles import STYLE_NAME, style_row
from egarsa.survey import Frame, Segment, Status


class RunWriter:
    def __init__(self, file: GeoPackage, segments: list[Segment], frames: list[Frame], provenance: Provenance) -> None:
        self.file = file
        self.provenance = provenance
        self.segments = {segment.segment_id: segment for segment in segments}
        self.frames = frames
        self.n_stations = Counter(frame.placement.station.segment_id for frame in frames)
        self.run_id = 0
        self.tokens = self.overruled = 0
        # The rows as last written: frames by segment, and segments by road.
        self.frame_rows: dict[str, dict[str, Row]] = defaultdict(dict)
        self.segment_rows: dict[str, dict[str, Row]] = defaultdict(dict)

    def start(self, answers: dict[str, Answer], settings: dict[str, Any]) -> None:
        """Rebuilds every layer in one step. `answers`, by frame id, are kept, and all others dropped."""
        frames = [self._frame_row(frame, answers.get(frame.frame_id)) for frame in self.frames]
        segments = [self._segment_row(segment_id) for segment_id in self.segments]
        roads = [road_row(list(rows.values()), self.provenance) for rows in self.segment_rows.values()]
        file, model = self.file, self.provenance
        with file.transaction():
            for row in file.db.execute("SELECT fid, frame_id, model_key FROM answers").fetchall():
                if row["frame_id"] not in answers or row["model_key"] != model.key:
                    file.db.execute("DELETE FROM answers WHERE fid = ?", (row["fid"],))
            for table in ("frames", "segments", "roads", "hazards"):
                file.db.execute(f"DELETE FROM {table}")
            for table, rows in (
                ("frames", frames),
                ("segments", self._with_attributes(segments)),
                ("roads", roads),
            ):
                file.insert(table, rows)
                file.describe(table, model.notice, [row["geom"] for row in rows])
            self._write_styles()
            file.insert("hazards", [row for item in answers.items() for row in hazard_rows(*item)])
            run = model.model_dump(include=set(TABLES["runs"])) | {
                "started": _now(),
                "outcome": "unfinished",
                "user": _user(),
                "engine": __version__,
                "settings": json.dumps(settings, default=str, ensure_ascii=False),
                "prompt": model.instruction,
                "offsets": json.dumps(model.offsets),
                "model_key": model.key,
            }
            self.run_id = file.insert("runs", [run])

    def record(self, frames: list[Frame], answers: dict[str, Answer]) -> None:
        """Writes these frames as they now stand, with their answers and all that derives from them."""
        file = self.file
        with file.transaction():
            for frame in frames:
                answer = answers.get(frame.frame_id)
                if answer:
                    self.tokens += answer.tokens
                    self.overruled += answer.overruled
                audited = answer if frame.status is Status.AUDITED else None
                if audited:
                    file.insert("answers", [self._answer_row(frame, audited)])
                    file.insert("hazards", hazard_rows(frame.frame_id, audited))
                file.update("frames", "frame_id", frame.frame_id, self._frame_row(frame, audited))
            for segment_id in {frame.placement.segment_id for frame in frames}:
                file.update("segments", "segment_id", segment_id, self._segment_row(segment_id))
            for road in {frame.placement.station.road for frame in frames}:
                file.update("roads", "road", road, road_lengths(list(self.segment_rows[road].values())))

    def finish(self, outcome: str) -> None:
        ending = {"finished": _now(), "outcome": outcome, "tokens": self.tokens, "overruled": self.overruled}
        with self.file.transaction():
            self.file.update("runs", "fid", self.run_id, ending | self.counts())

    def counts(self) -> dict[str, int]:
        counts = Counter(frame.status for frame in self.frames)
        return {str(status): counts[status] for status in Status}

    def _write_styles(self) -> None:
        """A style that the user saved as a layer's default stays the default."""
        self.file.db.execute("DELETE FROM layer_styles WHERE styleName = ?", (STYLE_NAME,))
        theirs = {row[0] for row in self.file.db.execute("SELECT f_table_name FROM layer_styles WHERE useAsDefault")}
        caveat = self.provenance.caveat
        self.file.insert("layer_styles", [style_row(t, caveat) | {"useAsDefault": t not in theirs} for t in TABLES])

    def _frame_row(self, frame: Frame, answer: Answer | None) -> Row:
        row = self.frame_rows[frame.placement.segment_id][frame.frame_id] = frame_row(frame, answer, self.provenance)
        return row

    def _segment_row(self, segment_id: str) -> Row:
        segment, frames = self.segments[segment_id], list(self.frame_rows[segment_id].values())
        row = self.segment_rows[segment.road][segment_id] = segment_row(segment, self.n_stations[segment_id], frames)
        return row

    def _answer_row(self, frame: Frame, answer: Answer) -> Row:
        return {
            "frame_id": frame.frame_id,
            "model_key": self.provenance.key,
            "answer": answer.text,
            "logits": json.dumps(answer.risk_logits),
            "run_id": self.run_id,
            "tokens": answer.tokens,
            "overruled": answer.overruled,
        }

    def _with_attributes(self, rows: list[Row]) -> list[Row]:
        """Adds the user's own attributes to the segment rows, and makes the table's columns match."""
        attributes = [segment.attributes for segment in self.segments.values()]
        names = attribute_names(list(attributes[0]))
        wanted = {column: _column_type({type(row[name]) for row in attributes}) for name, column in names.items()}
        present = {
            column: kind
            for column, kind in self.file.columns("segments").items()
            if column not in ("fid", "geom", *TABLES["segments"])
        }
        if present != wanted:
            for column in present:
                self.file.db.execute(f"ALTER TABLE segments DROP COLUMN {quoted(column)}")
            self.file.add_columns("segments", wanted)
        return [
            row | {column: _cell(own[name]) for name, column in names.items()}
            for row, own in zip(rows, attributes, strict=True)
        ]


def _column_type(kinds: set[type]) -> str:
    for kind, name in ((bool, "BOOLEAN"), (int, "INTEGER"), (float, "REAL"), (bytes, "BLOB")):
        if kinds - {type(None)} == {kind}:
            return name
    return "TEXT"


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float | bytes) else str(value)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return None

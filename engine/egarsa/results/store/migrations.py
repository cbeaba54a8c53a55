"""Building a results file's tables, and bringing a file of an earlier format up to them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from egarsa.domain import chainage_text, span_text
from egarsa.errors import InputError
from egarsa.imagery.registry import PHOTOS, link
from egarsa.io.digest import digest, text_digest
from egarsa.results.store.attributes import attribute_names
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.geopackage import BUSY_TIMEOUT_S, quoted
from egarsa.results.store.origin import Origin
from egarsa.results.store.rebuilding import user_columns
from egarsa.results.store.schema import (
    FORMAT_VERSION,
    ROW_TYPES,
    FrameRow,
    Row,
    SegmentRow,
    Settings,
    SiteRow,
    StretchRow,
    columns,
    layer_titles,
)

# The fields that each format added to layers that were there before. A user's field of such a name must make way.
NEW_FIELDS: dict[tuple[int, type[Row]], str] = {
    (2, SegmentRow): "chainage frame_id credit rank n_images n_reviewed",
    (3, SegmentRow): "est est_low est_high priority site_id radius_m",
    (3, FrameRow): "pixels own_risk",
    (
        3,
        StretchRow,
    ): "site_id site_name priority est est_low est_high p_top status status_on site_note risk radius_m h_fields",
}
# The shares of a site's length at which format 3 kept its two points.
ANCHORS = 0.37, 0.63


def stored_format(path: Path) -> int | None:
    """Returns the format of a results file, or None if it is some other file."""
    with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S)) as db:
        try:
            marked = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'egarsa'").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise InputError(f"{path} cannot be read: {error}.") from error
            return None
        return db.execute("SELECT format_version FROM egarsa").fetchone()[0] if marked else None


def format_of(file: ResultsFile) -> int:
    return file.package.value("SELECT format_version FROM egarsa")


def add_missing_tables(file: ResultsFile) -> None:
    package = file.package
    for kind in ROW_TYPES:
        if not package.columns(kind.table):
            if kind.geometry_type:
                package.add_layer(kind.table, kind.geometry_type)
            else:
                package.add_table(kind.table)
        present = package.columns(kind.table)
        package.add_columns(kind.table, {name: own.type for name, own in columns(kind).items() if name not in present})
        for name in kind.indexed:
            package.db.execute(f"CREATE INDEX IF NOT EXISTS {kind.table}_{name} ON {kind.table} ({name})")
    if not file.rows(Settings):
        file.add(Settings())
    file.change(Settings, {"format_version": FORMAT_VERSION, "layers": layer_titles()})


def migrate(file: ResultsFile) -> None:
    """Changes the tables and the facts. From before format 3, the caller must then refresh what is derived."""
    version, db = format_of(file), file.package.db
    for (newer, kind), names in NEW_FIELDS.items():
        present = list(file.package.columns(kind.table))
        for name in (name for name in present if newer > version and name.lower() in names.split()):
            free = attribute_names(kind, present)[name]
            db.execute(f"ALTER TABLE {kind.table} RENAME COLUMN {quoted(name)} TO {quoted(free)}")
            if version > 1 and kind is SegmentRow:
                db.execute("UPDATE egarsa SET weight = ? WHERE weight = ?", (free, name))
    if version == 1:
        # It held only the version, in a table that QGIS cannot open.
        db.execute("DROP TABLE egarsa")
    add_missing_tables(file)
    if version == 3:
        _replace_anchors(file)
    else:
        file.change(Settings, {"overview": "{}", "copied": "{}"})
    if version == 1:
        _fill_in_format_1(file)


def renew_station_ids(file: ResultsFile) -> None:
    """Format 1 gave a station with no image another id. Before a rerun, it gets today's, and so keeps its values."""
    frames = file.rows(FrameRow, image_id=None) if user_columns(file, FrameRow) else []
    old = [frame for frame in frames if frame.frame_id == digest("station", frame.station_id)]
    for frame in old:
        frame.frame_id = text_digest(frame.station_id)
    file.save(old, ["frame_id"])


def _replace_anchors(file: ResultsFile) -> None:
    """Format 3 kept two points of each site. They are all that is known of one whose road is left out."""
    for fid, from_m, to_m, anchors in file.values(SiteRow, ["fid", "from_m", "to_m", "anchors"], road=None):
        step_m = (ANCHORS[1] - ANCHORS[0]) * (to_m - from_m)
        origin = Origin(json.loads(anchors), step_m, beyond_m=ANCHORS[0] * (to_m - from_m) - step_m / 2)
        file.change(SiteRow, {"origin": origin.text()}, fid=fid)
    file.drop_column(SiteRow, "anchors")


def _fill_in_format_1(file: ResultsFile) -> None:
    if run := file.last_run():
        settings = json.loads(run.settings)
        file.change(Settings, {"inputs": json.dumps([settings["roads"], settings["imagery"]])})
    frames, segments = file.rows(FrameRow), file.rows(SegmentRow)
    for frame in frames:
        frame.chainage = chainage_text(frame.chain_m)
        if frame.source and frame.image_id:
            # Format 1 kept a panorama's turn only as a part of the frame's id.
            turns = range(-90, 91) if frame.source == PHOTOS else ()
            frame.yaw = next((yaw for yaw in turns if digest(PHOTOS, frame.image_id, yaw) == frame.frame_id), None)
            frame.link = link(frame.source, frame.image_id, frame.heading)
    for segment in segments:
        segment.chainage = span_text(segment.from_m, segment.to_m)
        segment.n_images = segment.n_reviewed = 0
    file.save(frames)
    file.save(segments)

"""The results file's tables, and bringing a file of an earlier format up to them."""

import json

from egarsa.domain import PHOTOS, chainage_text
from egarsa.io.digest import digest
from egarsa.results.fields import GEOMETRY_TYPES, TABLES, attribute_names
from egarsa.results.findings import caveat, last_run, refresh_frames, refresh_segments
from egarsa.results.geopackage import GeoPackage, quoted
from egarsa.results.rows import link, span_text
from egarsa.results.stretches import WINDOW_M, rank_stretches
from egarsa.results.styles import STYLE_COLUMNS, write_styles

FORMAT_VERSION = 2
# The one row of the table `egarsa`.
SETTINGS = {
    "format_version": "INTEGER",
    "crs": "TEXT",
    "inputs": "TEXT DEFAULT '[]'",
    "window_m": f"REAL DEFAULT {WINDOW_M}",
    "weight": "TEXT",
    "ranked": "INTEGER DEFAULT 1",
}
INDEXED = {
    "frames": ("frame_id", "segment_id"),
    "segments": ("segment_id", "road"),
    "roads": ("road",),
    **dict.fromkeys(("answers", "reviews", "photos"), ("frame_id",)),
}
NEW_IN_SEGMENTS = ("chainage", "frame_id", "credit", "rank", "n_images", "n_reviewed")


def format_version(file: GeoPackage) -> int:
    return file.db.execute("SELECT format_version FROM egarsa").fetchone()[0]


def build(file: GeoPackage) -> None:
    file.add_table("layer_styles", key="id")
    file.add_columns("layer_styles", STYLE_COLUMNS)
    _add_what_is_missing(file)


def upgrade(file: GeoPackage) -> None:
    if format_version(file) == FORMAT_VERSION:
        return
    with file.transaction():
        # Another process may have done it while this one waited.
        if format_version(file) == 1:
            _from_format_1(file)


def _add_what_is_missing(file: GeoPackage) -> None:
    file.add_table("egarsa")
    file.add_columns("egarsa", SETTINGS)
    file.insert("egarsa", [{"format_version": FORMAT_VERSION}])
    for table, fields in TABLES.items():
        if not file.columns(table) and table in GEOMETRY_TYPES:
            file.add_layer(table, GEOMETRY_TYPES[table])
        elif not file.columns(table):
            file.add_table(table)
        present = file.columns(table)
        file.add_columns(table, {name: field.type for name, field in fields.items() if name not in present})
    for table, columns in INDEXED.items():
        for column in columns:
            file.db.execute(f"CREATE INDEX IF NOT EXISTS {table}_{column} ON {table} ({column})")


def _from_format_1(file: GeoPackage) -> None:
    columns = list(file.columns("segments"))
    for column in columns:
        if column.lower() in NEW_IN_SEGMENTS:
            name = attribute_names(columns)[column]
            file.db.execute(f"ALTER TABLE segments RENAME COLUMN {quoted(column)} TO {quoted(name)}")
    # It held only the version, in a table that QGIS cannot open.
    file.db.execute("DROP TABLE egarsa")
    _add_what_is_missing(file)
    if run := last_run(file):
        settings = json.loads(run["settings"])
        file.db.execute("UPDATE egarsa SET inputs = ?", (json.dumps([settings["roads"], settings["imagery"]]),))
    for frame in file.rows("SELECT * FROM frames"):
        source, image_id = frame["source"], frame["image_id"]
        # Format 1 kept a panorama's turn only as a part of the frame's id.
        turns = range(-90, 91) if source == PHOTOS else ()
        added = {
            "yaw": next((yaw for yaw in turns if digest(source, image_id, yaw) == frame["frame_id"]), None),
            "chainage": chainage_text(frame["chain_m"]),
            "link": link(source, image_id, frame["heading"]),
        }
        file.update("frames", "fid", frame["fid"], added)
    file.db.execute("DELETE FROM hazards")
    segments = file.rows("SELECT segment_id, from_m, to_m FROM segments")
    for row in segments:
        file.update("segments", "segment_id", row["segment_id"], {"chainage": span_text(row["from_m"], row["to_m"])})
    refresh_frames(file, [row["frame_id"] for row in file.rows("SELECT frame_id FROM answers")])
    refresh_segments(file, [row["segment_id"] for row in segments])
    rank_stretches(file)
    write_styles(file, caveat(last_run(file)))

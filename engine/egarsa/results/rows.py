"""The layers' rows as the roads and the imagery make them, before any answer."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any
from urllib.parse import quote

import numpy as np
import shapely

from egarsa.domain import MAPILLARY, PANORAMAX, STREET_VIEW, Frame, Placement, Segment, View, chainage_text
from egarsa.results.fields import attribute_names, own_columns
from egarsa.results.geopackage import GeoPackage, quoted

LINKS = {
    STREET_VIEW: "https://www.google.com/maps/@?api=1&map_action=pano&pano={image}&heading={heading:.0f}",
    MAPILLARY: "https://www.mapillary.com/app/?pKey={image}",
    PANORAMAX: "https://api.panoramax.xyz/#focus=pic&pic={image}",
}
_IMAGE = "source image_id file captured credit licence link yaw offset_m"
_SEGMENT = "segment_id road route from_m to_m chainage n_stations status n_frames n_high n_images n_reviewed"


def link(source: str, image_id: str, heading: float | None) -> str | None:
    return LINKS[source].format(image=quote(image_id, safe=""), heading=heading) if source in LINKS else None


def span_text(from_m: float, to_m: float) -> str:
    return f"{chainage_text(from_m)} to {chainage_text(to_m)}"


def lay_out_frames(file: GeoPackage, frames: list[Frame]) -> None:
    spots = [frame.view.photo if frame.view else frame.placement.station for frame in frames]
    points = shapely.points([spot.longitude for spot in spots], [spot.latitude for spot in spots])
    chainages = [frame.placement.chain_m for frame in frames]
    headings = np.array([(frame.view or frame.placement.station).heading for frame in frames], dtype=float)
    # Column by column, which is several times as fast. SQLite stores the NaN of an unknown heading as null.
    columns = {
        **{name: map(attrgetter(name), frames) for name in ("frame_id", "reason")},
        **{name: map(attrgetter(f"placement.station.{name}"), frames) for name in ("station_id", "road", "route")},
        "segment_id": map(attrgetter("placement.segment_id"), frames),
        "status": [str(frame.status) for frame in frames],
        "chain_m": np.round(chainages, 3).tolist(),
        "chainage": map(chainage_text, chainages),
        "heading": (headings.round(1) % 360).tolist(),
    }
    file.replace_all("frames", list(columns), points, zip(*columns.values(), strict=True))
    seen = ((*_image_row(frame.view, frame.placement), fid) for fid, frame in enumerate(frames, 1) if frame.view)
    file.db.executemany(f"UPDATE frames SET {' = ?, '.join(_IMAGE.split())} = ? WHERE fid = ?", seen)  # nosec B608


def _image_row(view: View, at: Placement) -> tuple[object, ...]:
    photo = view.photo
    about = (photo.source, photo.image_id, photo.file, photo.captured, photo.credit, photo.licence)
    return *about, link(photo.source, photo.image_id, view.heading), view.yaw, round(at.offset_m, 1)


def lay_out_segments(file: GeoPackage, segments: list[Segment]) -> None:
    own = _match_own_columns(file, [segment.attributes for segment in segments])
    rows = (
        (
            *(s.segment_id, s.road, s.route, round(s.from_m, 3), round(s.to_m, 3), span_text(s.from_m, s.to_m)),
            *(s.n_stations, "not_assessed", 0, 0, 0, 0, *map(_cell, s.attributes.values())),
        )
        for s in segments
    )
    file.replace_all("segments", [*_SEGMENT.split(), *own], np.array([segment.line for segment in segments]), rows)


def lay_out_roads(file: GeoPackage, segments: list[Segment], model: str | None, note: str | None) -> None:
    routes = [list(group) for _, group in groupby(segments, key=lambda segment: (segment.road, segment.route))]
    lengths: dict[str, float] = {}
    owners = []
    for route in routes:
        lengths[route[0].road] = lengths.get(route[0].road, 0) + route[-1].to_m - route[0].from_m
        owners.append(len(lengths) - 1)
    roads = shapely.multilinestrings(joined([[segment.line for segment in route] for route in routes]), indices=owners)
    columns = ["road", "length_m", "unknown_m", "high_m", "medium_m", "low_m", "model", "model_note"]
    rows = ((road, round(metres, 3), round(metres, 3), 0, 0, 0, model, note) for road, metres in lengths.items())
    file.replace_all("roads", columns, roads, rows)


def joined(groups: list[list[shapely.LineString]]) -> Any:
    """One line from each group of lines that follow each other."""
    if not groups:
        return []
    points, lines = shapely.get_coordinates([line for group in groups for line in group], return_index=True)
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return shapely.remove_repeated_points(shapely.linestrings(points, indices=owners[lines]))


def _match_own_columns(file: GeoPackage, attributes: list[dict[str, Any]]) -> list[str]:
    """Gives the segments a column for each of the user's own attributes, and no others."""
    features = {id(row): row for row in attributes}.values()
    names = attribute_names(list(attributes[0]))
    wanted = {column: _column_type(type(row[name]) for row in features) for name, column in names.items()}
    columns = file.columns("segments")
    if {column: columns[column] for column in own_columns(columns)} != wanted:
        file.db.execute("DELETE FROM segments")
        for column in own_columns(columns):
            file.db.execute(f"ALTER TABLE segments DROP COLUMN {quoted(column)}")
        file.add_columns("segments", wanted)
    return list(wanted)


def _column_type(kinds: Iterable[type]) -> str:
    found = set(kinds) - {type(None)}
    for kind, name in ((bool, "BOOLEAN"), (int, "INTEGER"), (float, "REAL"), (bytes, "BLOB")):
        if found == {kind}:
            return name
    return "TEXT"


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float | bytes) else str(value)

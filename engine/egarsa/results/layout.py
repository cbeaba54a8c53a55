"""Laying the roads and their frames out in a results file, before any answer."""

import json
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import shapely

from egarsa.domain import SET_ASIDE, Frame, Network, Photo, Section, Segment, Status, chainage_text, span_text
from egarsa.feedback import Feedback
from egarsa.geo.lines import joined_lines
from egarsa.imagery.registry import PHOTOS, link
from egarsa.results.derived.refresh import refresh_all
from egarsa.results.derived.site_places import relocate_sites
from egarsa.results.derived.verdict_checks import verdicts_kept_in_view
from egarsa.results.store.attributes import attribute_names, sql_type_of
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.migrations import renew_station_ids
from egarsa.results.store.rebuilding import known_user_columns, replace_columns, replace_layer
from egarsa.results.store.schema import (
    AnswerRow,
    ContextRow,
    DriveRow,
    FrameRow,
    PhotoRow,
    RoadRow,
    SectionRow,
    SegmentRow,
    Settings,
    layer_titles,
)
from egarsa.results.user_values import values_following_places

IMAGE_COLUMNS = ("source", "image_id", "file", "captured", "credit", "licence", "pixels", "link", "yaw", "offset_m")


def lay_out(
    file: ResultsFile, network: Network, frames: list[Frame], feedback: Feedback, is_plan: bool = False
) -> None:
    """Rebuilds every layer, within the caller's transaction. Only the answers of audited frames are kept."""
    audited = {frame.frame_id for frame in frames if frame.status is Status.AUDITED}
    dropped = set(file.column(AnswerRow, "frame_id")) - keeping_answers(frames)
    file.delete(AnswerRow, frame_id=dropped)
    file.delete(PhotoRow, frame_id=dropped)
    renew_station_ids(file)
    with verdicts_kept_in_view(file, feedback):
        relocate_sites(file, network, frames, feedback)
        _lay_out_frames(file, frames)
        with values_following_places(file, SegmentRow, feedback):
            _lay_out_segments(file, network.segments)
    with values_following_places(file, RoadRow, feedback):
        _lay_out_roads(file, network.segments)
    _lay_out_sections(file, network.sections())
    refresh_all(file, feedback, is_plan=is_plan and not audited, remember_ids=is_plan)


def keeping_answers(frames: list[Frame]) -> set[str]:
    return {frame.frame_id for frame in frames if frame.status is Status.AUDITED or frame.reason == SET_ASIDE}


def lay_out_drives(file: ResultsFile, found: Iterable[tuple[Photo, str | None, str | None]]) -> None:
    """A plan maps each photo with its road, and the reason if it is not used. So a wrong clock or camera shows."""
    rows, places = [], []
    for photo, road, reason in found:
        name = Path(photo.file).name if photo.source == PHOTOS and photo.file else photo.image_id
        rows.append(
            DriveRow(
                0, Path(photo.sequence).name.removesuffix(" None") or photo.source, name, road, reason is None, reason
            )
        )
        places.append((photo.longitude, photo.latitude))
    replace_layer(file, DriveRow, rows, shapely.points(np.reshape(places, (-1, 2))))
    file.change(Settings, {"layers": layer_titles(with_drives=bool(rows))})


def _lay_out_frames(file: ResultsFile, frames: list[Frame]) -> None:
    spots = [frame.view.photo if frame.view else frame.placement.station for frame in frames]
    points = shapely.points([spot.longitude for spot in spots], [spot.latitude for spot in spots])
    chainages = [frame.placement.chain_m for frame in frames]
    headings = np.array([(frame.view or frame.placement.station).heading for frame in frames], dtype=float)
    # Working column by column is several times as fast. SQLite stores the NaN of an unknown heading as null.
    columns: dict[str, Iterable[object]] = {
        **{name: map(attrgetter(name), frames) for name in ("frame_id", "reason")},
        **{name: map(attrgetter(f"placement.station.{name}"), frames) for name in ("station_id", "road", "route")},
        "segment_id": map(attrgetter("placement.segment_id"), frames),
        "status": [str(frame.status) for frame in frames],
        "chain_m": np.round(chainages, 3).tolist(),
        "chainage": map(chainage_text, chainages),
        "heading": (headings.round(1) % 360).tolist(),
    }
    first_fid = replace_columns(file, FrameRow, list(columns), zip(*columns.values(), strict=True), points)
    seen = [
        FrameRow(
            fid,
            **{name: getattr(view.photo, name) for name in IMAGE_COLUMNS[:7]},
            link=link(view.photo.source, view.photo.image_id, view.heading),
            yaw=view.yaw,
            offset_m=round(frame.placement.offset_m, 1),
        )
        for fid, frame in enumerate(frames, first_fid)
        if (view := frame.view)
    ]
    file.save(seen, IMAGE_COLUMNS)


def _lay_out_segments(file: ResultsFile, segments: list[Segment]) -> None:
    # Segments of one feature share its attributes.
    features = {id(segment.attributes): segment.attributes for segment in segments}.values()
    taken = [*file.column(ContextRow, "name"), *known_user_columns(file, SegmentRow)]
    names = attribute_names(SegmentRow, list(segments[0].attributes), taken)
    own = {column: sql_type_of(row[name] for row in features) for name, column in names.items()}
    file.set_other_columns(SegmentRow, own)
    placed = ("segment_id", "road", "route", "from_m", "to_m", "chainage", "n_stations")
    unrated = {"status": "not_assessed", "n_frames": 0, "n_high": 0, "n_images": 0, "n_reviewed": 0}
    rows = (
        (
            *(s.segment_id, s.road, s.route, round(s.from_m, 3), round(s.to_m, 3), span_text(s.from_m, s.to_m)),
            *(s.n_stations, *unrated.values(), *map(_cell, s.attributes.values())),
        )
        for s in segments
    )
    replace_columns(file, SegmentRow, [*placed, *unrated, *own], rows, np.array([s.line for s in segments]))


def _lay_out_roads(file: ResultsFile, segments: list[Segment]) -> None:
    routes = [list(group) for _, group in groupby(segments, key=lambda segment: (segment.road, segment.route))]
    lengths: dict[str, float] = {}
    owners = []
    for route in routes:
        lengths[route[0].road] = lengths.get(route[0].road, 0) + route[-1].to_m - route[0].from_m
        owners.append(len(lengths) - 1)
    lines = joined_lines([segment.line for segment in segments], list(map(len, routes)))
    rows = [RoadRow(road=road, length_m=round(m, 3), unknown_m=round(m, 3)) for road, m in lengths.items()]
    replace_layer(file, RoadRow, rows, shapely.multilinestrings(lines, indices=owners))


def _lay_out_sections(file: ResultsFile, sections: list[Section]) -> None:
    file.delete(SectionRow)
    rows = [
        SectionRow(
            0, s.road, s.route, s.from_m, s.to_m, json.dumps(s.attributes, default=str, ensure_ascii=False), s.one_way
        )
        for s in sections
    ]
    file.add_all(rows)


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int | float | bytes) else str(value)

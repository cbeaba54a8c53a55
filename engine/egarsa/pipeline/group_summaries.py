"""An audit added up by a field of its roads, or on the agency's own sections or districts."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.ops import substring

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import GEOD
from egarsa.geo.layers import attribute_rows, in_metres, read_layer
from egarsa.pipeline.exporting import write_extract
from egarsa.pipeline.one_scale import require_one_scale, scale_of
from egarsa.pipeline.shared_road import Repeats, find_repeats
from egarsa.planning.context import NONE
from egarsa.planning.cutting import Cut, cut_at_features, split
from egarsa.planning.estimate import Integers
from egarsa.planning.summaries import Pieces, Totals, add_up
from egarsa.results.derived.estimates import LEVEL_NUMBERS, segment_table, severity_table
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.weights import own_column
from egarsa.results.export.selection import Extract, about_audit, free_name
from egarsa.results.export.summary_fields import SUMMARY_FIELDS
from egarsa.results.moved import known_inputs
from egarsa.results.opening import reading
from egarsa.results.store.attributes import names_beside, sql_type_of
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import Column, ContextRow, SectionRow, SegmentRow
from egarsa.results.styles.layers import summary_rules, table_style

# A section's line may lie so many metres from the audited one.
SECTION_WITHIN_M = 25
# Two drawings of one road never end at quite the same point, which is not worth a row.
SLIVER_M = 0.05
OUTSIDE = "Audited road that lies on none of these features"


def summarise(
    results: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    by: str | None = None,
    onto: str | Path | None = None,
    layer: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
    feedback: Feedback | None = None,
) -> Extract:
    """Adds audits up by group. Segments are cut at the groups' boundaries, so the metres add up.

    Args:
        results: One results file, or several, as for a nation that was audited by district. Road that several hold
            counts once, in the first that assessed it.
        output: A file for the table. A GeoPackage or a shapefile is styled.
        by: A field of the roads, or a context. The default is the road.
        onto: A file of lines or polygons, in place of `by`. The result is a copy of it with the figures added.
        layer: The layer of `onto`, if it has several.
        crs: The output's CRS. The default is that of `onto`, or else of the roads.
        overwrite: Whether an existing output may be replaced.
        feedback: Receives messages.

    Returns:
        The table. Its `rows` have lengths in metres.
    """
    paths = list(map(Path, [results] if isinstance(results, str | Path) else results))
    feedback, grouping = feedback or Feedback(), _Onto(Path(onto), layer) if onto else _By(by or "road")
    if by and onto:
        raise InputError("Give --by or --onto, and not both.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A results file is given twice.")
    repeats = dict(zip(paths, find_repeats(paths), strict=True)) if len(paths) > 1 else {}
    parts, sites, scales, inputs = [], dict[tuple[Path, str], int](), [], [Path(onto)] if onto else []
    for path in paths:
        with reading(path) as file:
            segments = file.rows(SegmentRow)
            cut = grouping.cut(file, segments, feedback)
            numbers = [sites.setdefault((path, s.site_id), len(sites)) if s.site_id else -1 for s in segments]
            lengths_m = segment_table(segments).length_m
            parts.append(_pieces(segments, lengths_m, numbers, cut, repeats.get(path)))
            if (km := (lengths_m.sum() - parts[-1].length_m.sum()) / 1000) >= 0.005:
                feedback.warning(f"{km:,.2f} km of {path.name} are also in another of these audits, and count there.")
            scales.append(scale_of(file))
            inputs += known_inputs(file)
    require_one_scale(scales, feedback)
    pieces = Pieces(*(np.concatenate([getattr(part, own.name) for part in parts]) for own in fields(Pieces)))
    groups = grouping.rows()
    if (pieces.group == NONE).any():
        pieces = replace(pieces, group=np.where(pieces.group == NONE, len(groups), pieces.group))
        groups.append(dict.fromkeys(groups[0]) | {grouping.note: OUTSIDE})
    rows = [group | figures for group, figures in zip(groups, _figures(add_up(pieces, len(groups))), strict=True)]
    grouping.finish(rows)
    own = {
        name: Column(sql_type_of(row[name] for row in rows), name)
        for name in rows[0]
        if name not in (*SUMMARY_FIELDS, "geom")
    }
    with reading(paths[-1]) as file:
        about, run = about_audit(file, segments), described_run(file)
        if len(paths) > 1:
            about["Priority"] += " Each of these audits has its own priorities, so compare them by their estimates."
            about["Not assessed"] = f"{sum(row['unknown_m'] for row in rows) / 1000:,.2f} km in the {len(paths)} audits"
            del about["Imagery credits"], about["Imagery dates"]
        style = table_style(
            "summary", own | SUMMARY_FIELDS, run, summary_rules(grouping.symbol_type, run), grouping.symbol_type
        )
        table = Extract("summary", own | SUMMARY_FIELDS, rows, about, style, grouping.crs or file.settings().crs)
        if output:
            write_extract(table, Path(output), file, overwrite, crs, inputs)
    return table


class _By:
    symbol_type, crs, note = "line", None, ""

    def __init__(self, field: str) -> None:
        self.field = field
        self.numbers: dict[object, int] = {}
        self.lines: dict[int, list[Any]] = defaultdict(list)

    def cut(self, file: ResultsFile, segments: list[SegmentRow], feedback: Feedback) -> Cut:
        column = "road" if self.field.lower() == "road" else own_column(file, self.field)
        sections = file.rows(SectionRow)
        attributes = [json.loads(section.fields) for section in sections]
        name = next((name for name in attributes[0] if column in (name, f"src_{name}")), None) if sections else None
        if name and column != "road":
            owners, spans, places = _cut_at_sections(segments, sections)
            values = [attributes[place][name] for place in places]
        else:
            if not sections and column != "road" and not file.row(ContextRow, name=column):
                feedback.warning(
                    "This file does not record where its features end, so each segment counts whole. For exact metres, "
                    "run `egarsa plan` into it with the same roads and imagery, or give the roads as --onto."
                )
            owners, spans = split(len(segments), np.empty(0, np.intp), np.empty(0))
            values = file.column(SegmentRow, column)
        groups = [self.numbers.setdefault(value, len(self.numbers)) for value in values]
        for line, span, group in zip(file.all_geometries(SegmentRow)[owners], spans.tolist(), groups, strict=True):
            self.lines[group].append(line if span == [0, 1] else substring(line, span[0], span[1], normalized=True))
        return Cut(owners, spans, np.array(groups))

    def rows(self) -> list[dict[str, Any]]:
        name = free_name(self.field, [*SUMMARY_FIELDS, "geom"])
        lines = (shapely.line_merge(shapely.multilinestrings(self.lines[number])) for number in self.numbers.values())
        return [{name: value, "geom": line} for value, line in zip(self.numbers, lines, strict=True)]

    def finish(self, rows: list[dict[str, Any]]) -> None:
        """These groups are made of the audited road, so nothing lies beyond it."""


class _Onto:
    def __init__(self, path: Path, layer: str | None) -> None:
        features, self.crs = read_layer(path, layer)
        self.shapes = shapely.make_valid(np.asarray(features.geometry.array), method="structure", keep_collapsed=False)
        if (dimensions := set(shapely.get_dimensions(self.shapes)) - {-1}) not in ({1}, {2}):
            raise InputError(f"{path} must hold either lines or polygons. To attach points, use `egarsa context`.")
        self.symbol_type = "fill" if dimensions == {2} else "line"
        records = attribute_rows(features)
        names = names_beside([*SUMMARY_FIELDS, "other_m"], list(records[0]))
        self.note = free_name("note", list(names.values()))
        self.yielded_m = np.zeros(len(records))
        self.records = [
            {names[name]: value for name, value in own.items()} | {self.note: None, "geom": shape}
            for own, shape in zip(records, features.geometry, strict=True)
        ]

    def cut(self, file: ResultsFile, segments: list[SegmentRow], feedback: Feedback) -> Cut:
        # A border runs straight in degrees, as the layer has it, and must still do so in metres.
        shapes = shapely.segmentize(self.shapes, 0.005) if self.symbol_type == "fill" else self.shapes
        lines, features = in_metres(file.all_geometries(SegmentRow), shapes)
        cut, yielded_m = cut_at_features(lines, features, SECTION_WITHIN_M)
        self.yielded_m += yielded_m
        if overlapping := int((yielded_m >= 1).sum()):
            feedback.warning(
                f"{overlapping:,} feature(s) share road with an earlier one, in which it counts. "
                f"The field {self.note} says how much."
            )
        return cut

    def rows(self) -> list[dict[str, Any]]:
        return list(self.records)

    def finish(self, rows: list[dict[str, Any]]) -> None:
        for row, yielded_m in zip(rows, [*self.yielded_m.tolist(), 0], strict=False):
            if yielded_m >= 1:
                row[self.note] = f"Another {yielded_m:,.0f} m of its audited road count in an earlier feature"
            # A section may run on beyond the audited roads, and that part must not pass for assessed.
            if self.symbol_type == "line":
                beyond_m = GEOD.geometry_length(row["geom"]) - row["length_m"] - yielded_m if row["geom"] else 0
                row["other_m"] = float(max(0, round(beyond_m)))


def _cut_at_sections(segments: list[SegmentRow], sections: list[SectionRow]) -> tuple[Integers, np.ndarray, Integers]:
    """Returns each piece's segment, its ends, and its section. Both lists cover the same routes in the same order."""
    lengths_m = segment_table(segments).length_m
    starts_m = lengths_m.cumsum() - lengths_m
    firsts: dict[tuple[str, int], float] = {}
    for segment, start_m in zip(segments, starts_m.tolist(), strict=True):
        firsts.setdefault((segment.road, segment.route), start_m - segment.from_m)
    borders_m = np.array([firsts[section.road, section.route] + section.from_m for section in sections])
    cut = (starts_m.searchsorted(borders_m, "right") - 1).clip(min=0)
    # Chainages are stored to the millimetre, so a border that near to a segment's end is that end.
    inside_m = borders_m - starts_m[cut]
    real = (inside_m > 0.005) & (inside_m < lengths_m[cut] - 0.005)
    owners, spans = split(len(segments), cut[real], (inside_m / lengths_m[cut])[real])
    return owners, spans, borders_m.searchsorted(starts_m[owners] + spans.mean(axis=1) * lengths_m[owners]) - 1


def _pieces(
    segments: list[SegmentRow], lengths_m: np.ndarray, sites: list[int], cut: Cut, repeats: Repeats | None
) -> Pieces:
    shares = np.diff(cut.spans)[:, 0] - (repeats.shares(cut.segments, cut.spans) if repeats else 0)
    # What is left of a repeated piece is only rounding, and must not count as a site.
    kept = (shares > 1e-6) & ((cut.groups != NONE) | (shares * lengths_m[cut.segments] >= SLIVER_M))
    cut, shares = Cut(cut.segments[kept], cut.spans[kept], cut.groups[kept]), shares[kept]
    return Pieces(
        group=cut.groups,
        length_m=lengths_m[cut.segments] * shares,
        risk=np.array([LEVEL_NUMBERS[segment.risk] for segment in segments])[cut.segments],
        priority=np.array([segment.priority or 0 for segment in segments])[cut.segments],
        est=np.array([segment.est for segment in segments], float)[cut.segments],
        severities=severity_table(segments)[cut.segments],
        site=np.array(sites)[cut.segments],
    )


def _figures(totals: Totals) -> list[dict[str, Any]]:
    with np.errstate(invalid="ignore"):
        urgent = 100 * totals.priority_m[:, :2].sum(axis=1) / totals.priority_m.sum(axis=1)
    columns = (totals.length_m, totals.risk_m[:, ::-1], totals.unknown_m, totals.priority_m, urgent, totals.est)
    table = np.column_stack([*columns, totals.sites, totals.hazard_m]).round(3)
    rows = [
        dict(zip(SUMMARY_FIELDS, row, strict=True)) for row in np.where(np.isnan(table), np.array(None), table).tolist()
    ]
    return [row | {"sites": int(row["sites"])} for row in rows]

"""What changed between two audits of the same roads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.ops import substring

from egarsa.errors import InputError
from egarsa.geo.layers import in_metres
from egarsa.pipeline.exporting import write_extract
from egarsa.pipeline.one_scale import require_one_scale, scale_of
from egarsa.planning.change import Z_98, Effect, common_shift, effect_of_works, pooled_changes
from egarsa.planning.context import NONE, REDRAWN_M, alongside
from egarsa.planning.estimate import Estimate
from egarsa.planning.hazards import runs
from egarsa.planning.pairing import Answers, pair
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.estimates import Ratings, read_ratings
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.verdicts import latest_verdicts
from egarsa.results.export.selection import Extract, about_audit
from egarsa.results.moved import known_inputs
from egarsa.results.opening import reading
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import Column, FrameRow, SegmentRow, StretchRow
from egarsa.results.styles.layers import CHANGES, change_rules, table_style

FIELDS = {
    "road": Column("TEXT", "Road"),
    "from_m": Column("REAL", "From (m)"),
    "to_m": Column("REAL", "To (m)"),
    "change": Column("TEXT", "Change"),
    "before": Column("REAL", "Estimate before"),
    "diff": Column("REAL", "Difference in score"),
    "diff_low": Column("REAL", "Difference, low end of its 98% interval"),
    "diff_high": Column("REAL", "Difference, high end of its 98% interval"),
    "treated": Column("TEXT", "Treated site"),
}
# Untreated road counts as one place for so many metres.
GROUP_M = 500
# A smaller shift of all scores is not worth a sentence.
NOTABLE_SHIFT = 2


@dataclass(frozen=True)
class Comparison:
    """A row for each segment, the kilometres of each kind of change, and what the works changed."""

    table: Extract
    km: dict[str, float]
    works: Effect | None
    # How far the score of untreated road has moved as a whole.
    shift: float
    # The treated sites whose date does not lie between those of the two surveys' photos.
    left_out: list[str]
    # The road that is not compared because the two surveys saw it from opposite directions.
    opposite_km: float

    def __str__(self) -> str:
        lines = [", ".join(f"{CHANGES[name][0]}: {km:,.2f} km" for name, km in self.km.items()) + "."]
        if self.opposite_km:
            lines.append(
                f"Of what is not compared, {self.opposite_km:,.2f} km were photographed facing the other way, or on "
                "the other carriageway."
            )
        if abs(self.shift) >= NOTABLE_SHIFT:
            lines.append(
                f"The score of all untreated road moved by {self.shift:+.1f}. Another camera or season can do that, "
                "so only what goes beyond it is called a change."
            )
        if works := self.works:
            lines.append(
                f"The score changed by {works.treated:+.1f} at {works.sites:,} treated site(s), and by "
                f"{works.untreated:+.1f} on untreated road that began about as high."
            )
            if works.effect is None:
                lines.append("These are too few places to tell whether the works had an effect.")
            else:
                lines.append(
                    f"The works' effect is {works.effect:+.1f} (90% interval {works.low:+.1f} to {works.high:+.1f})."
                )
        if self.left_out:
            lines.append(
                f"{len(self.left_out):,} treated site(s) are left out, since their dates do not lie between the "
                "two surveys' photos."
            )
        return " ".join(lines)


def compare(old: str | Path, new: str | Path, output: str | Path | None = None, overwrite: bool = False) -> Comparison:
    """Matches two audits by place, and says what is better, worse or unclear. Only the model's answers count.

    Args:
        old: The earlier results file.
        new: The later one, by the same model. Its roads may be redrawn, and its spacing may differ.
        output: A file for the layer `change`. A GeoPackage or a shapefile is styled.
        overwrite: Whether an existing output may be replaced.
    """
    with reading(Path(old)) as old_file, reading(Path(new)) as file:
        if not (old_file.last_run() and file.last_run()):
            raise InputError("One of these files is only a plan. Give two audits.")
        require_one_scale([scale_of(old_file), scale_of(file)])
        earlier, later = read_ratings(old_file), read_ratings(file)
        lines, old_lines = file.all_geometries(SegmentRow), old_file.all_geometries(SegmentRow)
        in_plane, old_in_plane = in_metres(lines, old_lines)
        expected = earlier.estimate
        pairs = pair(_answers(old_file, earlier, old_in_plane), _answers(file, later, in_plane), expected.process)
        matches, before, answers = pairs.matches, pairs.before, pairs.answers
        opposite_km = round(float(later.segments.length_m[pairs.is_opposite].sum()) / 1000, 6)
        if np.isnan(before).all():
            cause = "The two audits' photos face opposite ways" if opposite_km else "No road is assessed in both audits"
            raise InputError(f"{cause}, so there is nothing to compare.")
        noise = later.estimate.process.nugget / pairs.frames.clip(min=1)
        old_treated = _treated(old_file, earlier)
        middles = matches[:, matches.shape[1] // 2].tolist()
        treated = [
            own or (old_treated[at] if at != NONE else None)
            for own, at in zip(_treated(file, later), middles, strict=True)
        ]
        is_treated = np.array(treated, bool)
        change, deviation = pooled_changes(
            later.segments.route, answers - before, pairs.old_deviation, noise, is_treated
        )
        taken = [
            (earlier.rows[at].captured if at != NONE else None, row.captured)
            for row, at in zip(later.rows, middles, strict=True)
        ]
        if 2 * sum(_is_before(second, first) for first, second in taken) > sum(map(all, taken)):
            raise InputError(f"Most photos of {old} are newer than those of {new}. Give the earlier audit first.")
        left_out = _not_between(_dates_of_works(old_file) | _dates_of_works(file), treated, taken)
        # The shift may be real or not, so a change must be clear both with it and without it.
        shift = common_shift(change, is_treated)
        low, high = change - Z_98 * deviation - max(shift, 0), change + Z_98 * deviation - min(shift, 0)
        scores = [expected.score(before + own) - expected.score(before) for own in (change, low, high)]
        kinds = np.select(
            [np.isnan(change), high < 0, low > 0], ["not_compared", "better", "worse"], "unclear"
        ).tolist()
        shift_in_score = round(float(np.nanmean(expected.score(before + shift) - expected.score(before))), 2)
        figures = np.column_stack([expected.score(before), *scores]).round(2).tolist()
        rows = list(map(_row, later.rows, lines, kinds, figures, treated))
        gone = alongside(old_in_plane, in_plane, REDRAWN_M) == NONE
        for at in np.flatnonzero(gone.any(axis=1)):
            for part, line in _parts(earlier.rows[at], old_lines[at], gone[at]):
                rows.append(_row(part, line, "not_compared", [], old_treated[at]))

        # Their date may be that of a later visit, so they are no untreated road either.
        known = ~np.isnan(change) & np.array([site not in left_out for site in treated])
        sites = np.unique([site or "" for site in ("", *treated)], return_inverse=True)[1][1:] - 1
        groups = later.segments.route + (later.segments.length_m.cumsum() // GROUP_M).astype(int)
        level = np.nanmean(before[known & (sites >= 0)]) if (known & (sites >= 0)).any() else 0.0
        works = effect_of_works(before[known], (answers - before)[known], sites[known], groups[known])
        about = about_audit(file, later.rows) | {"Compared": f"{Path(old).name} with the later {Path(new).name}"}
        run = described_run(file)
        style = table_style("change", FIELDS, run, change_rules(run))
        table = Extract("change", FIELDS, rows, about, style, file.settings().crs)
        if output:
            write_extract(table, Path(output), file, overwrite, inputs=known_inputs(old_file))
    km = {
        kind: round(sum(row["to_m"] - row["from_m"] for row in rows if row["change"] == kind) / 1000, 6)
        for kind in CHANGES
    }
    works = works and _in_scores(works, expected, level)
    return Comparison(table, km, works, shift_in_score, sorted(left_out), opposite_km)


def _in_scores(works: Effect, scale: Estimate, level: float) -> Effect:
    def moved(by: float | None, start: float = 0) -> Any:
        ends = None if by is None else scale.score(np.array([level + start, level + start + by]))
        return None if ends is None else round(float(ends[1] - ends[0]), 2)

    effects = (moved(own, works.untreated) for own in (works.effect, works.low, works.high))
    return Effect(works.sites, moved(works.treated), moved(works.untreated), *effects)


def _answers(file: ResultsFile, ratings: Ratings, lines: Any) -> Answers:
    views = {frame_id: own for frame_id, *own in file.values(FrameRow, ["frame_id", "chain_m", "heading"])}
    chain_m, heading = np.array([views[frame_id] for frame_id in ratings.frame_ids], float).reshape(-1, 2).T
    return Answers(ratings.segments, lines, ratings.frames, chain_m, heading)


def _treated(file: ResultsFile, ratings: Ratings) -> list[str | None]:
    treated = set(file.column(StretchRow, "site_id", status=SiteStatus.TREATED))
    return [segment.site_id if segment.site_id in treated else None for segment in ratings.rows]


def _dates_of_works(file: ResultsFile) -> dict[str, str]:
    latest = latest_verdicts(file).values()
    return {own.site_id: own.dated for own in latest if own.status == SiteStatus.TREATED and own.dated}


def _not_between(
    dates: dict[str, str], treated: list[str | None], taken: list[tuple[str | None, str | None]]
) -> set[str]:
    """Returns the sites that have no segment with a photo before their works and one after them."""
    seen = [(site, *days) for site, days in zip(treated, taken, strict=True) if site in dates and all(days)]
    between = {
        site for site, first, second in seen if not (_is_before(dates[site], first) or _is_before(second, dates[site]))
    }
    return {site for site, _, _ in seen} - between


def _is_before(one: str | None, other: str | None) -> bool:
    """A date may give only its year or its month, and is then not before any day within that."""
    return bool(one and other and one[: len(other)] < other[: len(one)])


def _parts(segment: SegmentRow, line: shapely.LineString, chosen: np.ndarray) -> Iterator[tuple[SegmentRow, Any]]:
    """Yields the runs of a segment's equal parts that are chosen."""
    for start, end in runs(chosen, np.zeros(len(chosen), int)):
        first, last = start / len(chosen), end / len(chosen)
        from_m, to_m = (round(segment.from_m + share * segment.length_m, 3) for share in (first, last))
        yield replace(segment, from_m=from_m, to_m=to_m), substring(line, first, last, normalized=True)


def _row(
    segment: SegmentRow, line: shapely.LineString, kind: str, figures: list[float], treated: str | None
) -> dict[str, Any]:
    numbers = [None] * 4 if kind == "not_compared" else figures
    return dict(
        zip(FIELDS, (segment.road, segment.from_m, segment.to_m, kind, *numbers, treated), strict=True), geom=line
    )

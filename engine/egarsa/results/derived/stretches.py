"""The segments' estimates and priorities, and the ranked sites."""

from operator import attrgetter
from typing import Any

import numpy as np

from egarsa.audit.vocabulary import SEVERITY_ORDER
from egarsa.domain import span_text
from egarsa.geo.lines import joined_lines
from egarsa.planning.estimate import REVIEW_WEIGHT
from egarsa.planning.sites import Ranking, Site, SiteStatus, Verdict, rank_sites
from egarsa.results.derived.estimates import LEVEL_NUMBERS, Ratings
from egarsa.results.derived.names import name_fields, place_name
from egarsa.results.derived.segments import joined_credits, oldest
from egarsa.results.derived.site_ids import assign_site_ids
from egarsa.results.derived.verdict_spans import decided_spans
from egarsa.results.derived.verdicts import deciding_verdicts, latest_verdicts
from egarsa.results.derived.weights import read_weights
from egarsa.results.store.attributes import attribute_names
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.rebuilding import known_user_columns, replace_layer, user_columns
from egarsa.results.store.schema import ContextRow, SegmentRow, StretchRow

RANKED_COLUMNS = ("est", "est_low", "est_high", "priority", "rank", "site_id")
SEVERITY_NAMES = {order: name for name, order in SEVERITY_ORDER.items()}


def refresh_stretches(file: ResultsFile, ratings: Ratings) -> list[StretchRow]:
    settings, rows = file.settings(), ratings.rows
    latest, deciding = latest_verdicts(file), deciding_verdicts(file)
    decided = decided_spans(file, rows, deciding)
    ranking = rank_sites(
        ratings.segments,
        ratings.estimate,
        risks=np.array([LEVEL_NUMBERS[row.risk] for row in rows]),
        evidence=np.array([row.n_frames + (REVIEW_WEIGHT - 1) * row.n_reviewed for row in rows]),
        window_m=settings.window_m,
        weights=read_weights(file, settings.weight) if settings.weight else None,
        verdicts={span: Verdict(SiteStatus(own.status), own.priority) for span, own in decided.items()},
    )
    # A column that the user added to the segments is not copied: what they then wrote on a site would be replaced.
    theirs = known_user_columns(file, SegmentRow)
    own = {name: sql_type for name, sql_type in file.other_columns(SegmentRow).items() if name not in theirs}
    renamed = attribute_names(StretchRow, list(own), user_columns(file, StretchRow))
    builder = _StretchBuilder(ratings, ranking, renamed, file.rows(ContextRow))
    stretches = [builder.stretch(rank, site) for rank, site in enumerate(ranking.sites, 1)]
    members = [row for site in ranking.sites for row in rows[site.start : site.end]]
    lines = joined_lines(file.geometries(members), [site.end - site.start for site in ranking.sites])
    for site, stretch in zip(ranking.sites, stretches, strict=True):
        if (site.start, site.end) in decided:
            stretch.site_id = decided[site.start, site.end].site_id
    assign_site_ids(file, stretches, lines, set(deciding))
    for stretch in stretches:
        if verdict := latest.get(stretch.site_id):
            stretch.status_on, stretch.site_note = verdict.date, verdict.note
    file.set_other_columns(StretchRow, {renamed[name]: sql_type for name, sql_type in own.items()})
    replace_layer(file, StretchRow, stretches, lines)
    _save_segments(file, ratings, ranking, stretches)
    return stretches


class _StretchBuilder:
    def __init__(self, ratings: Ratings, ranking: Ranking, renamed: dict[str, str], contexts: list[ContextRow]) -> None:
        self.rows, self.prevalence, self.renamed = ratings.rows, ratings.prevalence, renamed
        self.severities, self.est = ratings.severities.tolist(), ranking.est.tolist()
        self.name_fields = name_fields(renamed)
        # A point lies on one segment, so a site has their sum. An area can lie along several, and must not add up.
        counted = (own for own in contexts if own.is_point_count or not own.field)
        self.counts = [(own.name, renamed[own.name], sum if own.is_point_count else max) for own in counted]

    def stretch(self, rank: int, site: Site) -> StretchRow:
        segments = self.rows[site.start : site.end]
        first, last = segments[0], segments[-1]
        peak = self.rows[max(range(site.start, site.end), key=lambda i: (self.rows[i].n_frames > 0, self.est[i]))]
        severities = [max(column) for column in zip(*self.severities[site.start : site.end], strict=True)]
        hazards = self.prevalence.distinctive(severities)
        frames = sum([segment.n_frames for segment in segments])
        attributes = {column: peak.attributes[name] for name, column in self.renamed.items()}
        for name, column, combine in self.counts:
            attributes[column] = combine([segment.attributes[name] for segment in segments])
        return StretchRow(
            rank=rank,
            site_name=place_name(first, self.name_fields),
            priority=site.priority,
            est=site.est,
            est_low=site.est_low,
            est_high=site.est_high,
            p_top=site.p_top,
            status=site.status,
            road=first.road,
            route=first.route,
            chainage=span_text(first.from_m, last.to_m),
            from_m=first.from_m,
            to_m=last.to_m,
            length_m=round(last.to_m - first.from_m, 3),
            risk=max([segment.risk for segment in segments], key=SEVERITY_ORDER.__getitem__),
            score=sum([(s.score or 0) * s.n_frames for s in segments]) / frames if frames else None,
            weight=site.weight,
            radius_m=min([segment.radius_m for segment in segments if segment.radius_m], default=None),
            n_frames=frames,
            n_high=sum([segment.n_high for segment in segments]),
            n_reviewed=sum([segment.n_reviewed for segment in segments]),
            evidence="thin" if site.is_thin else "well seen",
            hazards="; ".join([f"{category.label} ({severity})" for category, severity in hazards]) or None,
            h_fields=" ".join([category.field for category, _ in hazards]) or None,
            advice=peak.advice,
            captured=oldest([segment.captured for segment in segments]),
            frame_id=peak.frame_id,
            credit=joined_credits([segment.credit for segment in segments]),
            model=peak.model,
            model_note=peak.model_note,
            severities=tuple(map(SEVERITY_NAMES.__getitem__, severities)),
            attributes=attributes,
        )


def _save_segments(file: ResultsFile, ratings: Ratings, ranking: Ranking, stretches: list[StretchRow]) -> None:
    """Writes only the segments that changed. After a review they are few."""
    sites: list[tuple[int | None, str | None]] = [(None, None)] * len(ratings.rows)
    for site, stretch in zip(ranking.sites, stretches, strict=True):
        sites[site.start : site.end] = [(stretch.rank, stretch.site_id)] * (site.end - site.start)
    figures = zip(
        *(a.tolist() for a in (ranking.est, ranking.est_low, ranking.est_high, ranking.priority)), strict=True
    )
    stored, changed = attrgetter(*RANKED_COLUMNS), []
    for row, own, place in zip(ratings.rows, figures, sites, strict=True):
        values: tuple[Any, ...] = (*(own if row.n_frames else (None,) * len(own)), *place)
        if values != stored(row):
            row.est, row.est_low, row.est_high, row.priority, row.rank, row.site_id = values
            changed.append(row)
    file.save(changed, RANKED_COLUMNS)

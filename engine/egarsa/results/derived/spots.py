"""Spots: rare severe hazards, which are listed whatever the priority of their road."""

from egarsa.audit.vocabulary import CATEGORIES, Risk
from egarsa.domain import span_text
from egarsa.errors import InputError
from egarsa.planning.hazards import SEVERE, runs
from egarsa.results.derived.estimates import Ratings
from egarsa.results.derived.names import name_fields, place_name
from egarsa.results.derived.segments import joined_credits, oldest
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.rebuilding import replace_layer
from egarsa.results.store.schema import FrameRow, SegmentRow, SpotRow


def refresh_spots(file: ResultsFile, ratings: Ratings) -> None:
    """A spot is a run of segments with the hazard. It stands at a frame that shows it."""
    fields, spots, frames = name_fields(file.other_columns(SegmentRow)), [], []
    for index, category in enumerate(CATEGORIES):
        if not ratings.prevalence.is_spot(index):
            continue
        spans = runs(ratings.severities[:, index] == SEVERE, ratings.segments.route)
        middles = [ratings.rows[(start + end - 1) // 2] for start, end in spans]
        conditions = {"segment_id": [row.segment_id for row in middles], category.field: Risk.HIGH}
        showing = {row[0]: row[1:] for row in file.values(FrameRow, ["segment_id", "fid", "frame_id"], **conditions)}
        for (start, end), middle in zip(spans, middles, strict=True):
            if middle.segment_id not in showing:
                raise InputError(f"The segment {middle.segment_id} was edited. Run the audit again, to rebuild it.")
            segments, (fid, frame_id) = ratings.rows[start:end], showing[middle.segment_id]
            first, last = segments[0], segments[-1]
            frames.append(FrameRow(fid))
            spots.append(
                SpotRow(
                    hazard=category.label,
                    category=category,
                    site_name=place_name(first, fields),
                    road=first.road,
                    route=first.route,
                    chainage=span_text(first.from_m, last.to_m),
                    from_m=first.from_m,
                    to_m=last.to_m,
                    length_m=round(last.to_m - first.from_m, 3),
                    priority=min(segment.priority or 0 for segment in segments),
                    site_id=middle.site_id,
                    frame_id=frame_id,
                    captured=oldest(segment.captured for segment in segments),
                    credit=joined_credits(segment.credit for segment in segments),
                    model=middle.model,
                    model_note=middle.model_note,
                )
            )
    replace_layer(file, SpotRow, spots, file.geometries(frames))

"""Bringing all that is derived up to date with the facts. Each function works within the caller's transaction."""

from collections.abc import Collection

from egarsa.audit.vocabulary import LEVELS
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.results.derived.context import refresh_context, refresh_radii
from egarsa.results.derived.estimates import read_ratings
from egarsa.results.derived.frames import refresh_frames
from egarsa.results.derived.overview import clear_overview, refresh_overview
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.segments import refresh_roads, refresh_segments
from egarsa.results.derived.site_ids import remember_sites
from egarsa.results.derived.spots import refresh_spots
from egarsa.results.derived.stretches import refresh_stretches
from egarsa.results.derived.weights import set_ranking
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.rebuilding import keep_user_values, replace_layer, user_columns, user_values_kept
from egarsa.results.store.schema import (
    ContextRow,
    FrameRow,
    HazardRow,
    RoadRow,
    SegmentRow,
    Settings,
    SpotRow,
    StretchRow,
)
from egarsa.results.store.stored_styles import store_styles
from egarsa.results.styles.layers import results_styles

# So many frames are in memory at a time.
FRAMES_AT_A_TIME = 20_000


def refresh(file: ResultsFile, frame_ids: Collection[str], ranking: bool = True) -> list[SegmentRow]:
    """Follows new answers or reviews of these frames, and returns their segments.

    The ranking reads the whole audit, so a run leaves it out between most answers. It is then marked as due.
    """
    with user_values_kept(file, HazardRow, user_columns(file, HazardRow), frame_id=list(frame_ids)):
        frames = refresh_frames(file, frame_ids)
    segments = refresh_segments(file, {frame.segment_id for frame in frames})
    if ranking:
        refresh_ranking(file)
    else:
        file.change(Settings, {"ranked": 0})
    return segments


def refresh_ranking(file: ResultsFile, remember_ids: bool = True) -> None:
    """Rebuilds the layers that depend on the whole audit. A run remembers its sites' ids only when it ends."""
    ratings = read_ratings(file)
    stretches = refresh_stretches(file, ratings)
    if remember_ids:
        remember_sites(file)
    refresh_roads(file, ratings.rows)
    refresh_spots(file, ratings)
    refresh_overview(file, ratings, stretches)
    file.change(Settings, {"ranked": 1})


def refresh_if_due(file: ResultsFile) -> None:
    """Brings the sites up to date. Each one that the map shows keeps its id, even if its run has not ended."""
    remember_sites(file)
    if not file.settings().ranked:
        refresh_ranking(file)


def refresh_all(
    file: ResultsFile, feedback: Feedback | None = None, is_plan: bool = False, remember_ids: bool = True
) -> None:
    """Follows a new layout, or a migration. A plan is styled by its coverage."""
    refresh_radii(file)
    for context in file.rows(ContextRow):
        refresh_context(file, context)
    keep_user_values(file, HazardRow, user_columns(file, HazardRow), HazardRow.key)
    file.delete(HazardRow)
    with_images = [frame_id for frame_id, image in file.values(FrameRow, ["frame_id", "image_id"]) if image]
    for start in range(0, len(with_images), FRAMES_AT_A_TIME):
        refresh(file, with_images[start : start + FRAMES_AT_A_TIME], ranking=False)
    try:
        set_ranking(file, None, file.settings().weight)
    except InputError as error:
        set_ranking(file, None, "")
        (feedback or Feedback()).warning(f"The ranking is no longer weighted. {error}")
    file.change(Settings, {"process": None})
    if file.column(SegmentRow, "fid", risk=LEVELS):
        refresh_ranking(file, remember_ids)
    else:
        _clear_ranking(file)
    run = None if is_plan else described_run(file)
    file.change(RoadRow, {"model": run and run.model, "model_note": run and run.scope})
    store_styles(file.package, results_styles(run.caveat if run else None))
    file.describe_layers(f"{run.caveat} {run.quality}" if run else "A plan: nothing is rated yet.")


def _clear_ranking(file: ResultsFile) -> None:
    """Nothing is rated, so a plan of a whole nation need not be read again."""
    for kind in (StretchRow, SpotRow):
        replace_layer(file, kind, [], file.geometries([]))
    clear_overview(file)
    file.change(Settings, {"ranked": 1})

"""Verdicts on whole sites, and verdicts that come back from the field in a file."""

from dataclasses import dataclass, field
from pathlib import Path

from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.cells import POSITION, parse_dates, parse_position
from egarsa.io.spreadsheets import SHEETS, Cells, read_sheet
from egarsa.options import DEFAULT_WITHIN_M
from egarsa.pipeline.visited_sites import as_visited, beside_earlier, save_visited
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.refresh import refresh_ranking
from egarsa.results.derived.verdicts import latest_verdicts
from egarsa.results.opening import writing
from egarsa.results.reviews import add_review, find_frame, follow_reviews
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import ReviewRow, SegmentRow, VerdictRow
from egarsa.results.verdicts import SiteVerdict, add_verdict, remove_last_verdict, site_id_of

COLUMNS = {
    "site_id": ("site_id", "site"),
    "frame_id": ("frame_id",),
    "verdict": ("verdict",),
    "date": ("date", "visited"),
    "note": ("note", "notes"),
    "chainage": ("chainage",),
    "line": ("site_line",),
    **POSITION,
}


@dataclass
class Imported:
    """What became of the verdicts in a file."""

    added: int = 0
    # The audit already held these.
    known: int = 0
    # Each row that was not used, with the cause.
    unmatched: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        text = f"Added {self.added:,} verdict(s). {self.known:,} were already in the audit."
        return "\n".join([text, *(f"Not used: {row}" for row in self.unmatched)])


def review_site(
    results: str | Path,
    site_id: str,
    status: SiteStatus | str,
    date: str | None = None,
    note: str | None = None,
    reviewer: str | None = None,
    feedback: Feedback | None = None,
) -> SiteStatus:
    """Records a person's verdict on a whole site. It decides that site, whatever the model says.

    Args:
        results: The GeoPackage that an audit wrote.
        site_id: The site's id. A `segment_id` serves too, even for road that has no photo.
        status: "confirmed", "dismissed" or "treated". "open" gives the site back to the model.
        date: The day of the visit or the works, as 2026-03-14. The default is today.
        note: The reviewer's words, at most 10,000 characters.
        reviewer: The reviewer's name. The default is the user's.
        feedback: Receives messages.

    Returns:
        The site's status. It is another one if the audit holds a verdict with a later date.
    """
    feedback = feedback or Feedback()
    try:
        verdict = SiteVerdict(site_id, _status(status), parse_dates([date or ""])[0], note or None)
    except ValueError as fault:
        raise InputError(f"The verdict cannot be used: {fault}.") from None
    with writing(Path(results), feedback) as file, file.transaction():
        refresh_if_due(file)
        added = add_verdict(file, verdict, reviewer)
        refresh_ranking(file)
        (counting,) = _counting(file, [added], feedback)
    return SiteStatus(counting.status)


def undo_site_review(results: str | Path, site_id: str, feedback: Feedback | None = None) -> None:
    """Takes back the verdict on a site that was entered last. Any earlier one counts again, with its date and note.

    Args:
        results: The GeoPackage that an audit wrote.
        site_id: The site's id, or the `segment_id` of a segment in it.
        feedback: Receives messages.
    """
    with writing(Path(results), feedback or Feedback()) as file, file.transaction():
        remove_last_verdict(file, site_id)
        refresh_ranking(file)


def import_verdicts(
    results: str | Path, source: str | Path, reviewer: str | None = None, feedback: Feedback | None = None
) -> Imported:
    """Reads verdicts from a field project, a workbook or a CSV file. Reading it a second time changes nothing.

    Args:
        results: The GeoPackage that an audit wrote.
        source: The field project or its GeoPackage, or a sheet with a `verdict` column. A row names a `site_id`, a
            `frame_id`, or a latitude and a longitude. It may have a `date` and a `note`.
        reviewer: The reviewer's name. The default is the user's.
        feedback: Receives messages.
    """
    source, feedback, outcome = Path(source), feedback or Feedback(), Imported()
    rows = {name: cells for name, cells in _read(source, feedback).items() if cells["verdict"] or cells["note"]}
    try:
        dates = parse_dates([cells["date"] for cells in rows.values()])
    except ValueError as fault:
        raise InputError(f"In the dates of {source}, {fault}.") from None
    with writing(Path(results), feedback) as file:
        with file.transaction():
            frame_ids = [cells["frame_id"] for cells in rows.values() if cells["frame_id"] and not cells["site_id"]]
            if len(frame_ids) < len(rows):
                refresh_if_due(file)
            verdicts = []
            for (name, cells), date in zip(rows.items(), dates, strict=True):
                try:
                    if cells["frame_id"] and not cells["site_id"]:
                        added = _add_review(file, cells, reviewer)
                    else:
                        verdicts.append(_add_verdict(file, cells, date, reviewer))
                        added = verdicts[-1] is not None
                    outcome.added, outcome.known = outcome.added + added, outcome.known + (not added)
                except (InputError, ValueError) as fault:
                    outcome.unmatched.append(f"{name}: {fault}")
            _counting(file, verdicts, feedback)
            if outcome.added:
                follow_reviews(file, frame_ids)
        feedback.written()
        with file.transaction():
            refresh_if_due(file)
    return outcome


def refresh_if_due(file: ResultsFile) -> None:
    if not file.settings().ranked:
        refresh_ranking(file)


def _counting(file: ResultsFile, added: list[VerdictRow | None], feedback: Feedback) -> list[VerdictRow]:
    """Returns the verdict that counts for each of these sites, and says where it is not one that was just added."""
    latest, fids = latest_verdicts(file), {own.fid for own in added if own}
    last = {own.site_id: own for own in added if own}
    for site_id, own in last.items():
        if (held := latest[site_id]).fid not in fids and held.status != own.status:
            feedback.warning(
                f"{site_id} stays {held.status}, because that verdict is of {held.date} and this one of {own.date}. "
                "A verdict with no date would count from today."
            )
    return [latest[site_id] for site_id in last]


def _add_review(file: ResultsFile, cells: Cells, reviewer: str | None) -> bool:
    frame, risk, note = find_frame(file, cells["frame_id"]), Risk(cells["verdict"]), cells["note"] or None
    if file.values(ReviewRow, ["risk", "note"], frame_id=frame.frame_id)[-1:] == [(risk, note)]:
        return False
    add_review(file, frame, risk, None, note, reviewer)
    return True


def _add_verdict(file: ResultsFile, cells: Cells, date: str | None, reviewer: str | None) -> VerdictRow | None:
    status = _status(cells["verdict"])
    place = cells["site_id"] or _segment_at(file, cells)
    site_id, note = site_id_of(file, place), cells["note"] or None
    if file.row(VerdictRow, site_id=site_id, status=status, dated=date, note=note):
        return None
    held = latest_verdicts(file, site_id).get(site_id)
    visited = as_visited(file, site_id, cells["line"], cells["chainage"])
    # A sheet can lie in a drawer for months, so its row without a date may be from before the works.
    if held and held.status == SiteStatus.TREATED and status != held.status and not date:
        raise ValueError(f"it has no date, and {site_id} is treated. If it is later than the works, give its date")
    if visited and held and held.status != SiteStatus.OPEN:
        visited = beside_earlier(file, visited, held, status)
    added = add_verdict(file, SiteVerdict(place, status, date, note), reviewer)
    if visited and latest_verdicts(file, site_id)[site_id].status == status:
        save_visited(file, visited)
    return added


def _status(text: str) -> SiteStatus:
    if text.strip().lower() not in list(SiteStatus):
        raise ValueError(f"the verdict must be one of {', '.join(SiteStatus)}, not {text!r}")
    return SiteStatus(text.strip().lower())


def _segment_at(file: ResultsFile, cells: Cells) -> str:
    # These are imported here, because reviews of frames need neither PROJ nor GDAL.
    import shapely

    from egarsa.geo.layers import in_metres
    from egarsa.planning.context import NONE, nearest_segments

    if not (position := parse_position(cells)):
        raise ValueError("it has no site_id and no position")
    point = shapely.Point(position)
    segments, points = in_metres(file.all_geometries(SegmentRow), [point])
    if (nearest := nearest_segments(segments, points, DEFAULT_WITHIN_M)[0]) == NONE:
        raise ValueError(f"it lies more than {DEFAULT_WITHIN_M:g} m from every road of the audit")
    return file.column(SegmentRow, "segment_id")[nearest]


def _read(path: Path, feedback: Feedback) -> dict[str, Cells]:
    if path.suffix.lower() in SHEETS:
        return {f"row {number}": cells for number, cells in read_sheet(path, COLUMNS, ["verdict"], feedback).items()}
    from egarsa.results.export.field_project import read_field_project

    return {name: dict.fromkeys(COLUMNS, "") | cells for name, cells in read_field_project(path).items()}

"""Verdicts that come back from the field in a file."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.cells import POSITION, parse_dates, parse_position
from egarsa.io.spreadsheets import SHEETS, Cells, read_sheet
from egarsa.options import DEFAULT_WITHIN_M
from egarsa.pipeline.verdicts import counting_verdicts, site_status
from egarsa.pipeline.visited_sites import as_visited, beside_earlier, require_short_segments
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.refresh import refresh_if_due
from egarsa.results.derived.verdicts import latest_verdicts
from egarsa.results.opening import writing
from egarsa.results.reviews import add_review, find_frame, follow_reviews
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import ReviewRow, SegmentRow, StretchRow, VerdictRow
from egarsa.results.verdicts import SiteVerdict, add_verdict, site_id_of

COLUMNS = {
    "site_id": ("site_id", "site"),
    "frame_id": ("frame_id",),
    "verdict": ("verdict",),
    "date": ("date", "visited", "date_of_the_visit"),
    "note": ("note", "notes"),
    "chainage": ("chainage",),
    "line": ("site_line",),
    **POSITION,
}
PROJECTS = (".qgs", ".qgz", ".gpkg")
# A team may note its position where it parked, so many metres from the site.
PARKED_M = 250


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


def import_verdicts(
    results: str | Path,
    source: str | Path,
    reviewer: str | None = None,
    feedback: Feedback | None = None,
    *,
    is_new: bool = False,
) -> Imported:
    """Reads verdicts from a field project, a workbook or a CSV file. Reading it a second time changes nothing.

    Args:
        results: The GeoPackage that an audit wrote.
        source: The field project or its GeoPackage, or a sheet with a `verdict` column. A row names a `site_id`, a
            `frame_id`, or a latitude and a longitude. It may have a `date` and a `note`.
        reviewer: The reviewer's name. The default is the user's.
        feedback: Receives messages.
        is_new: The file was never read before, so a frame's risk counts even if an earlier review gave the same.
    """
    feedback = feedback or Feedback()
    rows = _filled_rows(Path(source), feedback)
    with writing(Path(results), feedback) as file:
        with file.transaction():
            frame_ids = [cells["frame_id"] for _, cells, _ in rows if _is_of_a_frame(cells)]
            if len(frame_ids) < len(rows):
                refresh_if_due(file)
            reader = _Reader(file, reviewer, [] if is_new else frame_ids)
            for row in rows:
                reader.read(*row)
            reader.tell_what_does_not_count(feedback)
            if reader.outcome.added:
                follow_reviews(file, frame_ids)
        feedback.written()
        with file.transaction():
            refresh_if_due(file)
    return reader.outcome


def require_read_back(project: Path, file: ResultsFile) -> None:
    """Refuses to replace a field project that holds what the audit lacks. A team's words may exist nowhere else."""
    from egarsa.results.export.field_project import own_additions

    rows = _filled_rows(project, Feedback())
    if additions := own_additions(project):
        raise InputError(f"{project} holds {additions[0]}, which an export would lose. Choose another name.")
    if not rows:
        return
    with closing(file.copy_in_memory()) as copy, copy.transaction():
        reader = _Reader(copy, None, [])
        for row in rows:
            reader.read(*row)
    if added := reader.outcome.added:
        raise InputError(
            f"{project} holds {added:,} verdict(s) that the audit lacks. Read them first, or choose another name."
        )
    if unmatched := reader.outcome.unmatched:
        raise InputError(f"{project} has a row that the audit cannot take ({unmatched[0]}). Choose another name.")


def _filled_rows(source: Path, feedback: Feedback) -> list[tuple[str, Cells, str | None]]:
    """Returns each row's name, cells and date. A row that names its site goes before those that only lie in it."""
    rows = {name: cells for name, cells in _read(source, feedback).items() if cells["verdict"] or cells["note"]}
    try:
        dates = parse_dates([cells["date"] for cells in rows.values()])
    except ValueError as fault:
        raise InputError(f"In the dates of {source}, {fault}.") from None
    return sorted(zip(rows, rows.values(), dates, strict=True), key=lambda row: not row[1]["site_id"])


class _Reader:
    def __init__(self, file: ResultsFile, reviewer: str | None, frame_ids: list[str]) -> None:
        self.file, self.reviewer, self.outcome = file, reviewer, Imported()
        self.earlier_reviews = set(file.values(ReviewRow, ["frame_id", "risk", "note"], frame_id=frame_ids))
        # What this file has said so far.
        self.risks: dict[str, Risk] = {}
        self.verdicts: dict[str, list[VerdictRow]] = {}

    def read(self, name: str, cells: Cells, date: str | None) -> None:
        try:
            is_added = self._add_review(cells) if _is_of_a_frame(cells) else self._add_verdict(cells, date)
        except (InputError, ValueError) as fault:
            self.outcome.unmatched.append(f"{name}: {fault}")
        else:
            self.outcome.added += is_added
            self.outcome.known += not is_added

    def tell_what_does_not_count(self, feedback: Feedback) -> None:
        if self.verdicts:
            counting_verdicts(self.file, [own for verdicts in self.verdicts.values() for own in verdicts], feedback)
        latest = dict(self.file.values(ReviewRow, ["frame_id", "risk"], frame_id=list(self.risks)))
        if stale := [frame_id for frame_id, risk in self.risks.items() if latest[frame_id] != risk]:
            feedback.warning(
                f"{len(stale):,} frame(s) were reviewed again since they got this file's risk, and keep the later one. "
                f"The first is {stale[0]}."
            )

    def _add_review(self, cells: Cells) -> bool:
        frame, risk, note = find_frame(self.file, cells["frame_id"]), Risk(cells["verdict"]), cells["note"] or None
        last = self.file.values(ReviewRow, ["risk", "note"], frame_id=frame.frame_id)[-1:]
        is_known = last == [(risk, note)] or (frame.frame_id, risk, note) in self.earlier_reviews
        if not is_known:
            add_review(self.file, frame, risk, None, note, self.reviewer)
        self.risks[frame.frame_id] = risk
        return not is_known

    def _add_verdict(self, cells: Cells, date: str | None) -> bool:
        file, status = self.file, site_status(cells["verdict"])
        place = cells["site_id"] or _segment_at(file, cells)
        site_id, note = site_id_of(file, place), cells["note"] or None
        if not site_id and status == SiteStatus.OPEN:
            return False
        if known := file.row(VerdictRow, site_id=site_id, status=status, dated=date, note=note):
            self.verdicts.setdefault(site_id, []).append(known)
            return False
        if not cells["site_id"]:
            self._require_to_decide_its_site(cells, site_id, status, date)
        elif "layer" not in cells:
            _require_position_at_site(file, cells, site_id)
        held = latest_verdicts(file, site_id).get(site_id)
        visited = as_visited(file, site_id, cells["line"], cells["chainage"])
        # A sheet can lie in a drawer for months, so its row without a date may be from before the works.
        if held and held.status == SiteStatus.TREATED and status != held.status and not date:
            raise ValueError(f"it has no date, and {site_id} is treated. If it is later than the works, give its date")
        if visited and held and held.status != SiteStatus.OPEN:
            visited = beside_earlier(file, visited, held, status)
        if visited and status.is_closed:
            require_short_segments(file, visited)
        added = add_verdict(file, SiteVerdict(place, status, date, note), self.reviewer)
        if visited and latest_verdicts(file, added.site_id)[added.site_id].status == status:
            file.save([visited])
        self.verdicts.setdefault(added.site_id, []).append(added)
        return True

    def _require_to_decide_its_site(self, cells: Cells, site_id: str, status: SiteStatus, date: str | None) -> None:
        """A point may be about one culvert, and must not overrule what the team said of the site around it."""
        for other in self.verdicts.get(site_id, ()):
            if other.status != status and not (date and other.dated and date != other.dated):
                raise ValueError(f"it lies in {site_id}, which another row gives as {other.status}")
        stretch = self.file.row(StretchRow, site_id=site_id)
        if (
            cells.get("layer") == "other_places"
            and status.is_closed
            and stretch
            and not SiteStatus(stretch.status).is_closed
        ):
            raise ValueError(f"it lies in {site_id}, {stretch.chainage}. To close all of that, give the site a verdict")


def _is_of_a_frame(cells: Cells) -> bool:
    return bool(cells["frame_id"] and not cells["site_id"])


def _require_position_at_site(file: ResultsFile, cells: Cells, site_id: str) -> None:
    """A workbook has cells for a position on every site's row, which invites another place's."""
    if (position := parse_position(cells)) and (stretch := file.row(StretchRow, site_id=site_id)):
        from egarsa.geo.geodesy import metres_a_degree

        line = shapely.transform(
            file.geometries([stretch])[0], lambda own: (own - position) * metres_a_degree(position[1])
        )
        if (metres := line.distance(shapely.Point(0, 0))) > PARKED_M:
            raise ValueError(f"its position is {metres:,.0f} m from {site_id}. Give another place a row of its own")


def _segment_at(file: ResultsFile, cells: Cells) -> str:
    # These are imported here, because reviews of frames need neither PROJ nor GDAL.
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
    if path.suffix.lower() not in PROJECTS:
        raise InputError(f"{path} is no field project and no sheet. Give one of {', '.join((*PROJECTS, *SHEETS))}.")
    from egarsa.results.export.field_project import read_field_project

    return {name: dict.fromkeys(COLUMNS, "") | cells for name, cells in read_field_project(path).items()}

"""Recording people's verdicts on whole sites."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from egarsa.errors import InputError
from egarsa.planning.priority import LOWEST
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.site_ids import add_site
from egarsa.results.derived.verdict_spans import decided_parts
from egarsa.results.derived.verdicts import deciding_verdicts
from egarsa.results.reviews import check_note
from egarsa.results.run_writer import now, user_name
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow, VerdictRow

# A confirmed place that no ranking had listed gets this priority.
UNLISTED_PRIORITY = 2
# No place on earth is further ahead of UTC.
EARLIEST_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class SiteVerdict:
    # This is a `site_id`, or the `segment_id` of any road, even of road that has no photo.
    place: str
    status: SiteStatus
    date: str | None = None
    note: str | None = None


def add_verdict(file: ResultsFile, given: SiteVerdict, reviewer: str | None) -> VerdictRow:
    check_note(given.note)
    if given.date and given.date > (datetime.now(UTC) + EARLIEST_ZONE).date().isoformat():
        raise InputError(f"The date {given.date} lies in the future. A verdict is of a visit or works that took place.")
    site_id, priority = _site_of(file, given.place.strip())
    row = VerdictRow(0, site_id, given.status, given.date, given.note, priority, reviewer or user_name(), now())
    if given.status != SiteStatus.OPEN:
        _give_up_overruled_road(file, site_id)
    file.add(row)
    return row


def _give_up_overruled_road(file: ResultsFile, site_id: str) -> None:
    """The map shows a site without the road that newer verdicts are of, so its next verdict must not take that back."""
    if not (deciding_verdicts(file, [site_id]) and file.row(StretchRow, site_id=site_id)):
        return
    (site,) = file.rows(SiteRow, site_id=site_id)
    along = {own.site_id: own for own in file.rows(SiteRow, road=site.road, route=site.route)}
    verdicts = deciding_verdicts(file, list(along))
    for part in decided_parts([along[key] for key in verdicts], verdicts):
        if part.verdict.site_id == site_id and (part.from_m, part.to_m) != (site.from_m, site.to_m):
            site.from_m, site.to_m, site.origin = part.from_m, part.to_m, None
            file.save([site])


def remove_last_verdict(file: ResultsFile, place: str) -> None:
    if not (verdicts := file.column(VerdictRow, "fid", site_id=site_id_of(file, place.strip()))):
        raise InputError(f"The site {place} has no verdict to take back.")
    file.delete(VerdictRow, fid=max(verdicts))


def site_id_of(file: ResultsFile, place: str) -> str:
    """It is empty for a segment that lies in no site."""
    segment = file.row(SegmentRow, segment_id=place)
    return (segment.site_id or "") if segment else place.upper()


def _site_of(file: ResultsFile, place: str) -> tuple[str, int]:
    """Returns the site's id, and the priority that it keeps if it is confirmed."""
    if segment := file.row(SegmentRow, segment_id=place):
        if not segment.site_id:
            segment.site_id = add_site(file, segment)
            file.save([segment], ["site_id"])
        place = segment.site_id
    elif not file.row(SiteRow, site_id=(place := place.upper())):
        raise InputError(
            f"There is no site {place} in this audit. A run can change an id before it ends. "
            "If it is from a copy, give its position instead."
        )
    stretch = file.row(StretchRow, site_id=place)
    if stretch and not SiteStatus(stretch.status).is_closed:
        return place, min(stretch.priority, LOWEST - 1)
    return place, min(file.column(VerdictRow, "priority", site_id=place), default=UNLISTED_PRIORITY)

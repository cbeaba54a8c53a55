"""Recording people's verdicts on whole sites."""

from dataclasses import dataclass, replace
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
    # Finding its neighbours reads every site, which a first verdict does not need.
    shown = shown_site(file, site_id) if deciding_verdicts(file, [site_id]) else None
    file.add(row)
    # The verdict is of the site as it was shown, and must not take back the road of a neighbour that it overtakes.
    if shown and given.status != SiteStatus.OPEN and shown_site(file, site_id) != shown:
        file.save([shown])
    return row


def shown_site(file: ResultsFile, site_id: str) -> SiteRow:
    """Returns the site without the road that the map gives to newer verdicts."""
    (site,) = file.rows(SiteRow, site_id=site_id)
    along = file.values(SiteRow, ["site_id", "from_m", "to_m"], road=site.road, route=site.route)
    overlapping = [key for key, from_m, to_m in along if from_m < site.to_m and to_m > site.from_m]
    verdicts = deciding_verdicts(file, overlapping)
    if len(verdicts) < 2 or not (stretch := file.row(StretchRow, site_id=site_id)):
        return site
    for part in decided_parts([file.rows(SiteRow, site_id=key)[0] for key in verdicts], verdicts):
        ends = max(site.from_m, min(part.from_m, stretch.from_m)), min(site.to_m, max(part.to_m, stretch.to_m))
        if part.verdict.site_id == site_id and ends != (site.from_m, site.to_m):
            return replace(site, from_m=ends[0], to_m=ends[1], origin=None)
    return site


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

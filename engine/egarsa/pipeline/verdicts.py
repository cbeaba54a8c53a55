"""Verdicts on whole sites."""

from pathlib import Path

from egarsa.domain import span_text
from egarsa.errors import InputError, SiteMoved
from egarsa.feedback import Feedback
from egarsa.io.cells import parse_dates
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.refresh import refresh_if_due, refresh_ranking
from egarsa.results.derived.verdict_checks import tell_of_hidden_verdicts
from egarsa.results.derived.verdicts import latest_verdicts
from egarsa.results.opening import writing
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow, VerdictRow
from egarsa.results.verdicts import SiteVerdict, add_verdict, remove_last_verdict, site_id_of

ENDS = ["from_m", "to_m"]


def review_site(
    results: str | Path,
    site_id: str,
    status: SiteStatus | str,
    date: str | None = None,
    note: str | None = None,
    reviewer: str | None = None,
    feedback: Feedback | None = None,
    *,
    chainage: str | None = None,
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
        chainage: The site's `chainage` as the reviewer saw it. If it has other ends now, the verdict is refused.

    Returns:
        The site's status. It is another one if the audit holds a verdict with a later date.
    """
    feedback = feedback or Feedback()
    try:
        verdict = SiteVerdict(site_id, site_status(status), parse_dates([date or ""])[0], note or None)
    except ValueError as fault:
        raise InputError(f"The verdict cannot be used: {fault}.") from None
    with writing(Path(results), feedback) as file, file.transaction():
        if not (moved_to := _moved(file, site_id.strip(), chainage)):
            added = add_verdict(file, verdict, reviewer)
            refresh_ranking(file)
            (counting,) = counting_verdicts(file, [added], feedback)
            return SiteStatus(counting.status)
    raise SiteMoved(
        f"The site at {site_id} has changed, and is now {moved_to}. If your verdict holds for that, give it again."
    )


def _moved(file: ResultsFile, place: str, seen: str | None) -> str | None:
    """Ranks the answers that the map does not show yet. Returns the site's chainage, if it is not the one seen."""
    shown_id = site_id_of(file, place)
    shown = [seen.strip()] if seen else file.column(StretchRow, "chainage", site_id=shown_id)
    refresh_if_due(file)
    now = file.column(StretchRow, "chainage", site_id=site_id_of(file, place))
    if seen and not now:
        # A verdict on a place that is not listed would be of these ends.
        unlisted = file.values(SegmentRow, ENDS, segment_id=place) or file.values(SiteRow, ENDS, site_id=shown_id)
        now = [span_text(*ends) for ends in unlisted]
    # An id that the map did not have can only have come from the new ranking, as an export shows it.
    return now[0] if now and now != shown and (shown or not shown_id) else None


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


def counting_verdicts(file: ResultsFile, given: list[VerdictRow], feedback: Feedback) -> list[VerdictRow]:
    """Returns the verdict that counts for each of these sites, and says where it is none of those given."""
    latest, fids = latest_verdicts(file), {own.fid for own in given}
    last = {own.site_id: own for own in given}
    for site_id, own in last.items():
        if (held := latest[site_id]).fid not in fids and held.status != own.status:
            feedback.warning(
                f"{site_id} stays {held.status}, because that verdict is of {held.date} and this one of {own.date}. "
                "If this one is newer, give its date."
            )
    tell_of_hidden_verdicts(file, last, feedback)
    return [latest[site_id] for site_id in last]


def site_status(text: str) -> SiteStatus:
    if text.strip().lower() not in list(SiteStatus):
        raise ValueError(f"the verdict must be one of {', '.join(SiteStatus)}, not {text!r}")
    return SiteStatus(text.strip().lower())

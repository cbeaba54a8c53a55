"""Which of the verdicts on a site counts."""

from egarsa.planning.sites import SiteStatus
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import VerdictRow


def latest_verdicts(file: ResultsFile, only: str | list[str] | None = None) -> dict[str, VerdictRow]:
    """Returns the verdict that counts for each site id, or `only` for these. The newest comes first."""
    latest: dict[str, VerdictRow] = {}
    for verdict in file.rows(VerdictRow) if only is None else file.rows(VerdictRow, site_id=only):
        held = latest.get(verdict.site_id, verdict)
        # Works follow a visit, even where the visit has no date and was entered after the works were done.
        if _order(verdict) >= _order(held) or (verdict.status == SiteStatus.TREATED and not held.dated):
            latest[verdict.site_id] = verdict
    return {verdict.site_id: verdict for verdict in sorted(latest.values(), key=_order, reverse=True)}


def deciding_verdicts(file: ResultsFile, only: list[str] | None = None) -> dict[str, VerdictRow]:
    """The latest verdicts, without those that give a site back to the model."""
    return {site_id: own for site_id, own in latest_verdicts(file, only).items() if own.status != SiteStatus.OPEN}


def _order(verdict: VerdictRow) -> tuple[str, int]:
    # East of Greenwich, today can be later than the day in UTC on which a verdict is recorded.
    return min(verdict.date, verdict.recorded[:10]), verdict.fid

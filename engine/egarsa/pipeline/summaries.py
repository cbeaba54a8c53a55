"""What a whole audit found, and how sure that is."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from egarsa.audit.vocabulary import VOCABULARY, Category, Risk
from egarsa.errors import InputError
from egarsa.planning.agreement import Agreement
from egarsa.planning.crashes import CrashCheck, check_crashes
from egarsa.planning.priority import PriorityScale
from egarsa.results.derived.overview import Overview, read_overview
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.weights import own_column, read_weights
from egarsa.results.opening import reading
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import ContextRow, SegmentRow

TRAFFIC_NAMES = ("aadt", "adt", "traffic")


@dataclass
class AuditSummary(Overview):
    """The figures of one audit. Lengths are kilometres, and `str` gives them in plain words."""

    model: str | None = None
    # Whether the last run audited all that it could.
    finished: bool = False
    crash_check: CrashCheck | None = None

    def __str__(self) -> str:
        unseen_km = self.length_km - self.assessed_km
        lines = [f"{self.assessed_km:,.2f} of {self.length_km:,.2f} km are assessed, and {unseen_km:,.2f} km are not."]
        if not self.assessed_km:
            return lines[0]
        if not self.finished:
            lines.append("The audit is not finished.")
        for entry, km, sites in zip(
            VOCABULARY["priorities"].values(), self.priority_km, self.priority_sites, strict=True
        ):
            lines.append(f"{entry['label']}: {km:,.2f} km, {sites:,} site(s).")
        lines.append(VOCABULARY["notes"]["priority"])
        if self.common_hazards:
            lines.append(f"On most of the road: {', '.join(Category(name).label for name in self.common_hazards)}.")
        return "\n".join(
            [*lines, *self.how_sure(), *self.against_crashes(), VOCABULARY["notes"]["interval"], self.model or ""]
        ).strip()

    def against_crashes(self) -> list[str]:
        if not self.crash_check:
            return []
        if self.crash_check.too_few:
            return [
                f"{self.crash_check.crashes} crash(es) lie on assessed road. That is too few to check the priorities."
            ]
        crashes = f"{self.crash_check.crashes:,} crashes ({self.crash_check.field})"
        lines = [f"Of the {crashes} on assessed road, with 90% intervals:"]
        for own in self.crash_check.captures:
            traffic = f", and traffic alone {own.traffic_alone}" if own.traffic_alone else ""
            road = "priority 1" if own.priority == 1 else "priority 1 and 2"
            lines.append(f"  {own.crashes} lie on {road}. Chance would give {own.chance:.0%}{traffic}.")
        return lines

    def how_sure(self) -> list[str]:
        if not self.sampled:
            return [
                "Nobody has reviewed a random sample yet, so it is not known how often the model is right here. "
                "Review about 100 frames from `egarsa queue`."
            ]
        low, high = Agreement(self.agreed, self.sampled).interval
        lines = [
            f"Reviewers agreed with the model's risk on {self.agreed:,} of {self.sampled:,} frames of the random "
            f"sample (95% interval {low:.0%} to {high:.0%}).",
            f"About {self.high_km:,.1f} km are truly High (90% interval {self.high_km_low:,.1f} to "
            f"{self.high_km_high:,.1f} km).",
        ]
        if self.more_reviews:
            lines.append(f"{self.more_reviews:,} more random reviews would halve that interval.")
        return lines


def summary(results: str | Path, crashes: str | None = None, traffic: str | None = None) -> AuditSummary:
    """Gives the kilometres by priority and by risk, and how sure they are. The file is only read.

    Args:
        results: The GeoPackage that an audit wrote.
        crashes: The context that counts crashes. The default is one with crash or accident in its name.
        traffic: The context or field with the traffic. The default is one called aadt, adt or traffic.
    """
    with reading(Path(results)) as file:
        run = described_run(file)
        model, finished = (run.caveat, run.outcome == "finished") if run else (None, False)
        check = _crash_check(file, crashes, traffic)
        return AuditSummary(**vars(read_overview(file)), model=model, finished=finished, crash_check=check)


def _crash_check(file: ResultsFile, crashes: str | None, traffic: str | None) -> CrashCheck | None:
    counted = file.column(ContextRow, "name", is_point_count=True)
    crashes = crashes or next((name for name in counted if re.search("crash|accident", name.lower())), None)
    if not crashes:
        return None
    crashes = own_column(file, crashes)
    if crashes not in (*counted, *file.column(ContextRow, "name", field=None)):
        raise InputError(f"{crashes} is not a context of counted points. Attach the crashes with `egarsa context`.")
    roads, risks, *figures = zip(*file.values(SegmentRow, ["road", "risk", "from_m", "to_m", "est"]), strict=True)
    from_m, to_m, est = np.array(figures, float)
    assessed = ~np.isnan(est)
    est, lengths_m, priorities = est[assessed], (to_m - from_m)[assessed], np.empty(0, int)
    if assessed.any():
        # Verdicts on sites are left out, since they may follow from these very crashes.
        priorities = PriorityScale.of(est, lengths_m).segment_priority(est, np.array(risks)[assessed] != Risk.LOW)
    vehicles = read_weights(file, own_column(file, traffic)) if traffic else _usual_traffic(file)
    check = check_crashes(
        np.cumsum([0, *(one != other for one, other in pairwise(roads))])[assessed],
        lengths_m,
        priorities,
        read_weights(file, crashes)[assessed],
        None if vehicles is None else vehicles[assessed],
    )
    return replace(check, field=crashes)


def _usual_traffic(file: ResultsFile) -> np.ndarray | None:
    """Nobody asked for this field, so a value such as -1 in it must not stop the summary."""
    for name in (name for name in file.other_columns(SegmentRow) if name.lower() in TRAFFIC_NAMES):
        with suppress(InputError):
            return read_weights(file, name)
    return None

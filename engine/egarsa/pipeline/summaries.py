"""What a whole audit found, and how sure that is."""

from dataclasses import dataclass
from pathlib import Path

from egarsa.audit.vocabulary import VOCABULARY, Category
from egarsa.planning.agreement import Agreement
from egarsa.results.derived.overview import Overview, read_overview
from egarsa.results.opening import reading


@dataclass
class AuditSummary(Overview):
    """The figures of one audit. Lengths are kilometres, and `str` gives them in plain words."""

    model: str | None = None
    # Whether the last run audited all that it could.
    finished: bool = False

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
        return "\n".join([*lines, *self.how_sure(), VOCABULARY["notes"]["interval"], self.model or ""]).strip()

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


def summary(results: str | Path) -> AuditSummary:
    """Gives the kilometres by priority and by risk, and how sure they are. The file is only read.

    Args:
        results: The GeoPackage that an audit wrote.
    """
    with reading(Path(results)) as file:
        run = file.last_run()
        model, finished = (run.caveat, run.outcome == "finished") if run else (None, False)
        return AuditSummary(**vars(read_overview(file)), model=model, finished=finished)

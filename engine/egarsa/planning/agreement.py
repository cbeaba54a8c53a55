"""How often people agree with a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Agreement:
    agreed: int
    reviewed: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's interval, at 95%."""
        if not self.reviewed:
            return 0.0, 1.0
        # This is imported here, because it takes longer than saving a review does.
        from scipy.stats import binomtest

        low, high = binomtest(self.agreed, self.reviewed).proportion_ci(method="wilson")
        return float(low), float(high)

"""The fields of a summary, which is written to a file of its own."""

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, VOCABULARY
from egarsa.results.store.schema import Column

SUMMARY_FIELDS = {
    "length_m": Column("REAL", "Length (m)"),
    **{f"{level.lower()}_m": Column("REAL", f"{level} risk (m)") for level in reversed(LEVELS)},
    "unknown_m": Column("REAL", "Not assessed (m)"),
    **{f"p{number}_m": Column("REAL", f"Priority {number} (m)") for number in VOCABULARY["priorities"]},
    "urgent_pc": Column("REAL", "Priority 1 and 2 (% of assessed)"),
    "est": Column("REAL", "Mean estimate"),
    "sites": Column("INTEGER", "Sites"),
    **{category.field: Column("REAL", f"{category.label} (m)") for category in CATEGORIES},
}

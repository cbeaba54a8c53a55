"""The agency's sheet of treatments and rates. The results file keeps the last one that it was given."""

from importlib.resources import files
from pathlib import Path

from egarsa.audit.vocabulary import CATEGORIES, Category
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.cells import parse_number, refuse_doubtful_numbers
from egarsa.io.jsonl import refuse_faults
from egarsa.io.spreadsheets import read_sheet
from egarsa.planning.treatments import Rate, Unit
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import RateRow

COLUMNS = {
    "hazard": ("hazard", "category"),
    "treatment": ("treatment",),
    "unit": ("unit",),
    "rate": ("rate", "unit_rate", "price"),
}
BLANK_SHEET = Path(str(files("egarsa.audit") / "rates.csv"))


def read_rates(path: Path, feedback: Feedback | None = None) -> list[Rate]:
    rates: list[Rate] = []
    faults = []
    rows = read_sheet(path, COLUMNS, list(COLUMNS), feedback)
    for number, cells in rows.items():
        try:
            rate = Rate(_hazard(cells["hazard"]), cells["treatment"], _unit(cells["unit"]), _rate(cells["rate"]))
            if not rate.treatment:
                raise ValueError("the treatment is empty")
            for other in (other for other in rates if other.treatment.lower() == rate.treatment.lower()):
                if (other.unit, other.rate) != (rate.unit, rate.rate):
                    raise ValueError(f"{rate.treatment} has another unit or rate in an earlier row")
                rate = Rate(rate.hazard, other.treatment, rate.unit, rate.rate)
            if rate not in rates:
                rates.append(rate)
        except ValueError as fault:
            faults.append(f"row {number}: {fault}")
    try:
        refuse_doubtful_numbers([cells["rate"] for cells in rows.values()])
    except ValueError as fault:
        faults.append(f"the rate {fault}")
    refuse_faults(path, faults)
    if not rates:
        raise InputError(f"{path} has no treatment.")
    return rates


def stored_rates(file: ResultsFile) -> list[Rate]:
    """Returns the file's rates, or else the usual treatments with no rates."""
    stored = [Rate(Category(row.hazard), row.treatment, Unit(row.unit), row.rate) for row in file.rows(RateRow)]
    return stored or read_rates(BLANK_SHEET)


def store_rates(file: ResultsFile, rates: list[Rate]) -> None:
    file.delete(RateRow)
    file.add_all([RateRow(0, rate.hazard, rate.treatment, rate.unit, rate.rate) for rate in rates])


def _hazard(text: str) -> Category:
    for category in CATEGORIES:
        if text.lower() in (category, category.field, category.label.lower()):
            return category
    raise ValueError(f"the hazard {text!r} is not one of {', '.join(CATEGORIES)}")


def _unit(text: str) -> Unit:
    try:
        return Unit(text.lower().removeprefix("per "))
    except ValueError:
        raise ValueError(f"the unit is km or site, not {text!r}") from None


def _rate(text: str) -> float | None:
    if not text:
        return None
    try:
        if (rate := parse_number(text)) >= 0:
            return rate
    except ValueError:
        pass
    raise ValueError(f"the rate must be a number with no currency, 0 or more, or else empty, and not {text!r}")

"""Two simulated surveys of one district, with works between them."""

from pathlib import Path

import numpy as np

from district.results_file import simulate
from district.truth import STATIONS_A_SEGMENT, District
from egarsa import pipeline
from egarsa.results.opening import reading
from egarsa.results.store.schema import SegmentRow, StretchRow


def change_trial(folder: Path, seed: int, fall: float, km: float = 157, sites: int = 20) -> dict[str, float]:
    """The first sites are marked as treated, and their true risk falls by so many standard deviations."""
    old, new = folder / f"old {seed} {fall}.gpkg", folder / f"new {seed} {fall}.gpkg"
    simulate(old, seed, km, gaps=0)
    with reading(old) as file:
        site_ids = file.column(StretchRow, "site_id")[:sites]
        treated = np.array([site_id in site_ids for site_id in file.column(SegmentRow, "site_id")])
    (folder / "works.csv").write_text("site_id,verdict\n" + "".join(f"{own},treated\n" for own in site_ids), "utf-8")
    pipeline.import_verdicts(old, folder / "works.csv")

    def treat(district: District) -> None:
        district.true_risk -= fall * treated.repeat(STATIONS_A_SEGMENT)

    simulate(new, seed, km, survey=1, gaps=0, change=treat)
    found = pipeline.compare(old, new)
    changes, works = np.array([row["change"] for row in found.table.rows]), found.works
    return {
        "untreated road called changed": float(np.isin(changes[~treated], ("better", "worse")).mean()),
        "treated road called better": float((changes[treated] == "better").mean()),
        "effect": (works and works.effect) or 0,
        "effect is clear": bool(
            works and works.low is not None and works.high is not None and not works.low <= 0 <= works.high
        ),
    }

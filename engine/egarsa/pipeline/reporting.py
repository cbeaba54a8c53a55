"""The figures for the plugin's report. QGIS is slow to read whole layers, so they are added up here."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, SEVERITY_ORDER
from egarsa.io.staging import staged
from egarsa.pipeline.summaries import summary
from egarsa.pipeline.works_lists import works_of
from egarsa.results.derived.estimates import segment_table, severity_table
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.segments import joined_credits
from egarsa.results.opening import reading
from egarsa.results.rates import stored_rates
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, SegmentRow

WORK_FIELDS = ("site_id", "treatment", "quantity", "unit", "cost", "site_cost", "funded")


def report_facts(results: Path, copy: Path) -> dict[str, Any]:
    """Saves a copy of the audit as it is now, and returns that copy's works, totals, check of crashes and last run."""
    with reading(results) as file, staged(copy, overwrite=False) as new:
        file.save_copy(new)
    with reading(copy) as file:
        segments, run = file.rows(SegmentRow), described_run(file)
        works, totals = works_of(file, segments, stored_rates(file), file.settings().budget), _totals(file, segments)
    rows = [{name: row[name] for name in WORK_FIELDS} for row in works.table.rows]
    check = summary(copy).crash_check
    return {
        "works": vars(works) | {"table": rows},
        "totals": totals,
        "crash_check": check and asdict(check),
        "run": run and asdict(run),
    }


def _totals(file: ResultsFile, segments: list[SegmentRow]) -> dict[str, Any]:
    length_m, severities = segment_table(segments).length_m, severity_table(segments)
    hazards = [
        {
            "field": category.field,
            "segments": int((own > 0).sum()),
            "km": {level: length_m[own == SEVERITY_ORDER[level]].sum() / 1000 for level in LEVELS},
        }
        for category, own in zip(CATEGORIES, severities.T, strict=True)
    ]
    dates = set(filter(None, file.column(FrameRow, "captured", risk=LEVELS)))
    return {
        "hazards": hazards,
        "longest_segment_m": length_m.max(),
        "rated_frames": sum(segment.n_frames for segment in segments),
        "reviewed_frames": sum(segment.n_reviewed for segment in segments),
        "credits": joined_credits(segment.credit for segment in segments),
        "first_and_last_date": sorted({min(dates), max(dates)}) if dates else [],
    }

"""The sheet that maps findings to categories: what two models said, and what a person decided."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import cohen_kappa_score

from egarsa.audit.vocabulary import Category
from egarsa.dataset.experts.classifiers import Ranking, by_entailment, by_language_model
from egarsa.dataset.experts.reports import COLUMNS as REPORT_COLUMNS
from egarsa.dataset.experts.reports import REQUIRED, plain, word
from egarsa.dataset.records import require_new
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.html_report import Table
from egarsa.io.spreadsheets import read_sheet, require_csv, write_sheet
from egarsa.model.served.client import ChatServer

HEADER = ("finding", "to_do", "decision", "llm", "llm_second", "nli", "nli_second", "nli_share", "confidence")
DECIDE, CHECK, AMBIGUOUS = "decide", "check", "ambiguous"
# Of the findings on which the models agree, a person checks so many.
CHECKED = 100
TERMS = 8


@dataclass(frozen=True)
class Mapped:
    finding: str
    llm: Ranking
    nli: Ranking
    # A person's: a category, AMBIGUOUS, or none yet.
    decision: Category | str | None = None

    @property
    def agreed(self) -> bool:
        return bool(self.llm) and self.llm[:1] == self.nli[:1]

    @property
    def included(self) -> bool:
        return bool(self.llm) and self.llm[0] in self.nli

    @property
    def category(self) -> Category | None:
        """None while it is ambiguous."""
        if self.decision:
            return self.decision if isinstance(self.decision, Category) else None
        return self.llm[0] if self.agreed else None


def map_findings(sheet: Path, output: Path, url: str, model: str, feedback: Feedback) -> list[Mapped]:
    """Maps the findings that have no category, into a sheet with the disagreements first."""
    require_new(output)
    require_csv(output)
    rows = read_sheet(sheet, REPORT_COLUMNS, REQUIRED).items()
    unmapped = [row for number, row in rows if not word(Category, row["category"], f"{sheet}, row {number}")]
    findings = list(dict.fromkeys(plain(row["finding"]) for row in unmapped if row["finding"]))
    if not findings:
        raise InputError(f"{sheet} has no finding that lacks a category.")
    server = ChatServer(url, model, None, feedback)
    # The free one first, so that nothing is paid for if it cannot run.
    entailed = by_entailment(findings, feedback)
    asked = by_language_model(findings, server, feedback)
    mapped = [Mapped(text, llm, nli) for text, llm, (nli, _) in zip(findings, asked, entailed, strict=True)]
    agreed = [row.finding for row in mapped if row.agreed]
    checked = set(random.Random(0).sample(agreed, min(CHECKED, len(agreed))))  # nosec B311 - not for security
    lines = [
        [
            *(row.finding, DECIDE if not row.agreed else CHECK if row.finding in checked else "", ""),
            *(
                *[*row.llm, "", ""][:2],
                *row.nli,
                round(share, 2),
                "high" if row.agreed else "medium" if row.included else "low",
            ),
        ]
        for row, (_, share) in zip(mapped, entailed, strict=True)
    ]
    write_sheet(output, HEADER, sorted(lines, key=lambda line: (DECIDE, CHECK, "").index(str(line[1]))))
    return mapped


def read_mapping(path: Path) -> list[Mapped]:
    """Several people's copies may be joined in one sheet, so a finding can have several rows."""
    mapped: dict[str, Mapped] = {}
    for number, row in read_sheet(
        path, {name: [name] for name in HEADER}, ("finding", "decision", "llm", "nli")
    ).items():
        where = f"{path}, row {number}"
        llm, nli = (
            [c for key in (name, f"{name}_second") if (c := word(Category, row[key], where))] for name in ("llm", "nli")
        )
        decision = AMBIGUOUS if row["decision"].lower() == AMBIGUOUS else word(Category, row["decision"], where)
        finding = plain(row["finding"])
        earlier = mapped[finding].decision if finding in mapped else None
        if decision and earlier not in (None, decision):
            raise InputError(f"{where} decides {decision}, and an earlier row for the same finding {earlier}.")
        mapped[finding] = Mapped(finding, llm, nli, decision or earlier)
    return list(mapped.values())


def mapping_tables(mapped: list[Mapped]) -> list[Table]:
    both = [row for row in mapped if row.llm and row.nli]
    checked = [row for row in mapped if row.agreed and row.decision]
    figures = {
        "Findings": len(mapped),
        "Read by both models": len(both),
        "Top-1 match": _mean([row.agreed for row in both]),
        "Top-2 inclusion": _mean([row.included for row in both]),
        "Cohen's κ": _kappa([(row.llm[0], row.nli[0]) for row in both]),
        "Mean Jaccard of the top two": _mean([len({*r.llm} & {*r.nli}) / len({*r.llm, *r.nli}) for r in both]),
        "Disagreements that a person decided": sum(not row.agreed and bool(row.category) for row in mapped),
        "Held out as ambiguous or undecided": sum(row.category is None for row in mapped),
        "Agreed findings that a person checked": len(checked),
        "κ of those checks": _kappa([(row.llm[0], str(row.decision)) for row in checked]),
    }
    words = CountVectorizer(stop_words="english").build_analyzer()
    terms = []
    for category in Category:
        if texts := [row.finding for row in mapped if row.category is category]:
            commonest = Counter(term for text in texts for term in words(text)).most_common(TERMS)
            terms.append([category.label, str(len(texts)), ", ".join(f"{term} ({count})" for term, count in commonest)])
    note = "Top-2 inclusion: the language model's first choice is one of the entailment model's first two."
    return [
        Table("Agreement", ["", ""], [[name, str(value)] for name, value in figures.items()], note),
        Table("Terms", ["Category", "Findings", "Commonest terms"], terms),
    ]


def _mean(values: list[bool] | list[float]) -> str:
    return f"{np.mean(values):.3f}" if values else "n/a"


def _kappa(pairs: list[tuple[str, str]]) -> str:
    return (
        f"{cohen_kappa_score(*map(list, zip(*pairs, strict=True))):z.3f}"
        if len({c for pair in pairs for c in pair}) > 1
        else "n/a"
    )

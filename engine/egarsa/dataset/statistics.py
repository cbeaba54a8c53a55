"""The figures by which the paper describes its corpus."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, median

import numpy as np
from pydantic import BaseModel
from scipy import stats
from sklearn.feature_extraction.text import CountVectorizer

from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import LEVELS, Category, Risk, counting_rule
from egarsa.dataset.records import Record

TOP_TERMS = 20


class Statistics(BaseModel):
    records: int
    tiers: dict[str, dict[str, int]]
    risk_by_split: dict[str, dict[Risk, int]]
    # By tier: the share of records with hazard labels that have the category.
    prevalence: dict[str, dict[Category, float]]
    # Of the hazard counts over all twelve categories.
    normalised_entropy: float | None
    gini: float | None
    cramers_v: dict[str, float | None]
    # For each pair of categories that ever meet: records with both, over records with either.
    jaccard: list[tuple[Category, Category, float]]
    # These three are over whole scenes; close-ups show one hazard by design.
    hazards_per_scene: dict[int, int]
    mean_hazards: float | None
    counting_rule_agreement: float | None
    median_recommendation_words: float | None
    # Single words and two-word phrases in the hazards' names and observations.
    keywords: dict[str, int]
    terms: dict[str, int]


def describe(records: list[Record]) -> Statistics:
    tiers = {s: [r for r in records if r.source == s] for s in sorted({r.source for r in records})}
    hazards = [(record, hazard) for record in records for hazard in record.hazards or []]
    counts = np.array([sum(hazard.category is category for _, hazard in hazards) for category in Category])
    scenes = [(r, r.hazards) for r in records if r.form is Form.FULL and r.hazards is not None]
    agreement = [
        record.overall_risk_level is counting_rule(hazard.severity for hazard in found)
        for record, found in scenes
        if record.overall_risk_level and all(hazard.severity for hazard in found)
    ]
    words = [len(record.recommendation.split()) for record in records if record.recommendation]
    texts = [text for _, hazard in hazards for text in (hazard.name, hazard.observation or "")]
    risks = Counter((record.split or "none", record.overall_risk_level) for record in records)
    compared = ("train", "test")
    return Statistics(
        records=len(records),
        tiers={name: Counter(record.split or "none" for record in tier) for name, tier in tiers.items()},
        risk_by_split={split: {level: risks[split, level] for level in LEVELS} for split, _ in risks},
        prevalence={name: _prevalence(tier) for name, tier in tiers.items()},
        normalised_entropy=stats.entropy(counts, base=len(counts)) if hazards else None,
        gini=np.abs(np.subtract.outer(counts, counts)).mean() / (2 * counts.mean()) if hazards else None,
        cramers_v={
            "category_by_severity": _cramers_v([(h.category, h.severity) for _, h in hazards if h.severity]),
            "risk_train_by_test": _cramers_v(
                [(r.split, r.overall_risk_level) for r in records if r.split in compared and r.overall_risk_level]
            ),
            "category_train_by_test": _cramers_v([(r.split, h.category) for r, h in hazards if r.split in compared]),
        },
        jaccard=_jaccard(records),
        hazards_per_scene=dict(sorted(Counter(len(found) for _, found in scenes).items())),
        mean_hazards=fmean(len(found) for _, found in scenes) if scenes else None,
        counting_rule_agreement=fmean(agreement) if agreement else None,
        median_recommendation_words=median(words) if words else None,
        keywords=_commonest(texts, 1),
        terms=_commonest(texts, 2),
    )


def _categories(records: list[Record]) -> list[set[Category]]:
    return [{hazard.category for hazard in r.hazards} for r in records if r.hazards is not None]


def _prevalence(records: list[Record]) -> dict[Category, float]:
    sets = _categories(records)
    return {category: fmean(category in found for found in sets) for category in Category} if sets else {}


def _cramers_v(pairs: Sequence[tuple[object, object]]) -> float | None:
    if not pairs:
        return None
    table = stats.contingency.crosstab(*np.array(pairs, dtype=str).T).count
    return stats.contingency.association(table, method="cramer") if min(table.shape) > 1 else None


def _jaccard(records: list[Record]) -> list[tuple[Category, Category, float]]:
    sets = _categories(records)
    having = {category: {i for i, found in enumerate(sets) if category in found} for category in Category}
    pairs = [
        (one, other, len(having[one] & having[other]) / len(having[one] | having[other]))
        for one, other in combinations(Category, 2)
        if having[one] & having[other]
    ]
    return sorted(pairs, key=lambda pair: -pair[2])


def _commonest(texts: list[str], words: int) -> dict[str, int]:
    split = CountVectorizer(stop_words="english", ngram_range=(words, words)).build_analyzer()
    return dict(Counter(term for text in texts for term in split(text)).most_common(TOP_TERMS))

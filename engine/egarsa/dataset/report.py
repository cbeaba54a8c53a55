"""Corpus statistics as tables and plots."""

from itertools import zip_longest

import numpy as np
from matplotlib.figure import Figure

from egarsa.audit.vocabulary import LEVELS, Category
from egarsa.dataset.records import SPLITS
from egarsa.dataset.statistics import Statistics
from egarsa.io.html_report import Table


def tables(corpus: Statistics) -> list[Table]:
    splits = [split for split in (*SPLITS, "none") if split in corpus.risk_by_split]
    counts = [[tier, *(str(own.get(split, 0)) for split in splits)] for tier, own in corpus.tiers.items()]
    counts += [[f"{level} risk", *(str(corpus.risk_by_split[s][level]) for s in splits)] for level in LEVELS]
    figures = {
        "Normalised entropy of categories (1 is even)": corpus.normalised_entropy,
        "Gini of categories (0 is even)": corpus.gini,
        "Cramér's V, category against severity": corpus.cramers_v["category_by_severity"],
        "Cramér's V, risk in train against test": corpus.cramers_v["risk_train_by_test"],
        "Cramér's V, category in train against test": corpus.cramers_v["category_train_by_test"],
        "Highest Jaccard co-occurrence": corpus.jaccard[0][2] if corpus.jaccard else None,
        "Hazards a scene": corpus.mean_hazards,
        "Agreement with the counting rule": corpus.counting_rule_agreement,
        "Median words in a recommendation": corpus.median_recommendation_words,
    }
    words = [[f"{text} ({count})" for text, count in top.items()] for top in (corpus.keywords, corpus.terms)]
    return [
        Table(f"{corpus.records} records", ["", *splits], counts),
        Table("Corpus", ["", "Value"], [[k, "n/a" if v is None else f"{v:.2f}"] for k, v in figures.items()]),
        Table("Commonest words", ["Keyword", "Term"], [list(row) for row in zip_longest(*words, fillvalue="")]),
    ]


def plots(corpus: Statistics) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    figure.suptitle("Categories, hazards and risk")
    (prevalence, together), (sizes, risks) = figure.subplots(2, 2, height_ratios=[3, 2])
    labels, places = [category.label for category in Category], np.arange(len(Category))

    height = 0.8 / len(corpus.prevalence)
    bars = [
        prevalence.barh(places - 0.4 + (index + 0.5) * height, [shares.get(c, 0) for c in Category], height)
        for index, shares in enumerate(corpus.prevalence.values())
    ]
    for text in prevalence.legend(bars, list(corpus.prevalence)).get_texts():
        text.set_parse_math(False)
    prevalence.set_yticks(places, labels)
    prevalence.invert_yaxis()
    prevalence.set(title="Prevalence by tier", xlabel="Share of records", xlim=(0, 1))

    matrix = np.where(np.eye(len(Category)), np.nan, 0)
    for one, other, value in corpus.jaccard:
        row, column = labels.index(one.label), labels.index(other.label)
        matrix[row, column] = matrix[column, row] = value
    figure.colorbar(together.imshow(matrix, cmap="Blues", vmin=0, vmax=1), shrink=0.7)
    together.set_xticks(places, labels, rotation=90)
    together.set_yticks(places, labels)
    together.set_title("Jaccard co-occurrence")

    sizes.bar(list(corpus.hazards_per_scene), list(corpus.hazards_per_scene.values()))
    sizes.set(title="Hazards a scene", ylabel="Scenes", xticks=list(corpus.hazards_per_scene))

    width = 0.8 / len(corpus.risk_by_split)
    for index, (split, counts) in enumerate(corpus.risk_by_split.items()):
        shares = np.array([counts[level] for level in LEVELS]) / max(1, sum(counts.values()))
        risks.bar(np.arange(3) - 0.4 + (index + 0.5) * width, shares, width, label=split)
    risks.set_xticks(range(3), LEVELS)
    risks.set(title="Risk by split", ylabel="Share of records", ylim=(0, 1))
    risks.legend()
    return figure

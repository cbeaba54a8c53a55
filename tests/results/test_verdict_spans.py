"""Properties of the segments that verdicts get, after any changes of the segments' length and start."""

import random
from itertools import pairwise
from types import SimpleNamespace

from egarsa.results.derived.verdict_spans import decided_parts, part_spans


def segments(start, length):
    ends = sorted({0, *range(start, 1500, length), 1500})
    return dict(enumerate(SimpleNamespace(from_m=a, to_m=b, length_m=b - a) for a, b in pairwise(ends)))


def test_a_verdict_is_shown_where_it_was_given_and_moves_no_other():
    repeated = 0
    for seed in range(300):
        chance, sites, verdicts = random.Random(seed), {}, {}

        def shown(along, sites=sites, verdicts=verdicts):
            parts = decided_parts([sites[key] for key in reversed(verdicts)], verdicts)
            return {part.verdict.site_id: (part, span) for part, span in part_spans(parts, along) if span}

        for _ in range(3):
            along = segments(chance.choice([0, 50, chance.randrange(100)]), chance.choice([50, 100, 200]))
            for _ in range(3):
                before, index = shown(along), chance.choice(list(along))
                key = next((key for key, (_, span) in before.items() if index in range(*span)), f"S-{len(sites)}")
                road, span = before.get(key, (along[index], (index, index + 1)))
                # A closed site gives way to others that its confirmation had hidden, so here all keep their status.
                status = verdicts.pop(key).status if key in verdicts else chance.choice(["confirmed", "treated"])
                sites[key] = SimpleNamespace(site_id=key, from_m=road.from_m, to_m=road.to_m)
                verdicts[key] = SimpleNamespace(site_id=key, status=status)
                after = {key: span for key, (_, span) in shown(along).items()}
                assert after == {key: span for key, (_, span) in before.items()} | {key: span}, seed
                repeated += key in before
    assert repeated > 500

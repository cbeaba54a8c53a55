"""Guessing an audit's next tokens from the audits before it. The model checks each, so none changes an answer."""

from collections.abc import Sequence

# Lengths of context, longest first, each with the doubt that is added to its count: a short context proves less.
DOUBTS = {24: 0.2, 8: 0.3, 3: 0.6, 1: 1.5}
LONGEST_CONTEXT = max(DOUBTS)
LONGEST_DRAFT = 32
# Contexts in one generation. Two are kept, so memory does not grow with the run.
CAPACITY = 100_000

# How often each token followed a context, by the context's hash.
Counts = dict[int, dict[int, int]]


class Drafts:
    def __init__(self) -> None:
        self.recent: Counts = {}
        self.older: Counts = {}

    def learn(self, tokens: Sequence[int], start: int) -> None:
        """Counts `tokens[start:]`, each after the tokens before it."""
        for end in range(start, len(tokens)):
            for length in DOUBTS:
                context = hash((length, *tokens[max(0, end - length) : end]))
                counts = self.recent.setdefault(context, self.older.pop(context, {}))
                counts[tokens[end]] = counts.get(tokens[end], 0) + 1
        if len(self.recent) > CAPACITY:
            self.recent, self.older = {}, self.recent

    def guess(self, tokens: Sequence[int]) -> list[tuple[int, float]]:
        """Likely next tokens, each with the chance that it and all before it are right."""
        context, chance = list(tokens[-LONGEST_CONTEXT:]), 1.0
        draft: list[tuple[int, float]] = []
        while len(draft) < LONGEST_DRAFT and chance > 0.05 and (step := self._next(context)):
            chance *= step[1]
            context.append(step[0])
            draft.append((step[0], chance))
        return draft

    def _next(self, tokens: list[int]) -> tuple[int, float] | None:
        for length, doubt in DOUBTS.items():
            context = hash((length, *tokens[-length:]))
            if counts := self.recent.get(context) or self.older.get(context):
                token = max(counts, key=counts.__getitem__)
                return token, counts[token] / (sum(counts.values()) + doubt)
        return None


def best_width(drafts: list[list[tuple[int, float]]], step_cost: float) -> int:
    """How many guesses a row to check in one pass, for the most tokens a second.

    `step_cost` is what a pass costs besides its tokens, counted in tokens.
    """
    expected, rates = float(len(drafts)), []
    for width in range(LONGEST_DRAFT + 1):
        rates.append(expected / (step_cost + len(drafts) * (1 + width)))
        expected += sum(draft[width][1] for draft in drafts if width < len(draft))
    return rates.index(max(rates))

"""Speculative decoding: an audit's next tokens are guessed from the audits before it, and the model checks each."""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from egarsa.audit.schema import MAX_NEW_TOKENS

# Lengths of context, longest first, each with the doubt that is added to its count: a short context proves less.
DOUBTS = {24: 0.2, 8: 0.3, 3: 0.6, 1: 1.5}
LONGEST_CONTEXT = max(DOUBTS)
LONGEST_DRAFT = 32
LEAST_CHANCE = 0.1
# The logits of so many tokens take less memory than a prompt's pass does.
MOST_TOKENS_A_STEP = 256
# Contexts in one generation. Two are kept, so memory does not grow with the run.
CAPACITY = 100_000

# How often each token followed a context, by the context's hash.
Counts = dict[int, dict[int, int]]


class StepCosts:
    """The time of a step against its number of tokens, as measured on this machine during the run."""

    def __init__(self) -> None:
        self.samples: deque[tuple[int, float]] = deque(maxlen=200)

    def record(self, tokens: int, seconds: float) -> None:
        self.samples.append((tokens, seconds))

    def overhead(self, sequences: int) -> float:
        """What a step costs besides its tokens, counted in tokens. It is mostly the reading of the weights."""
        tokens, seconds = np.reshape(self.samples, (-1, 2)).T
        if len(tokens) < 8 or tokens.std() < 0.1 * tokens.mean():
            # This guess allows drafts of many lengths, and so gives the spread that a fit needs.
            return sequences
        per_token, fixed = np.polyfit(tokens, seconds, 1)
        return float(np.clip(fixed / max(per_token, 1e-9), 1, 1000))


class Drafter:
    def __init__(self) -> None:
        self.recent: Counts = {}
        self.older: Counts = {}
        self.costs = StepCosts()

    def learn(self, tokens: Sequence[int], start: int) -> None:
        """Counts `tokens[start:]`, each after the tokens before it."""
        for end in range(start, len(tokens)):
            for length in DOUBTS:
                context = hash((length, *tokens[max(0, end - length) : end]))
                counts = self.recent.setdefault(context, self.older.pop(context, {}))
                counts[tokens[end]] = counts.get(tokens[end], 0) + 1
        if len(self.recent) > CAPACITY:
            self.recent, self.older = {}, self.recent

    def propose(self, answers: list[list[int]]) -> list[list[int]]:
        """Returns a draft for each answer. Together they are as long as gives the most tokens a second."""
        guesses = [self.guess(tokens) for tokens in answers]
        ranked = sorted(((chance, owner) for owner, guess in enumerate(guesses) for _, chance in guess), reverse=True)
        chances = [chance for chance, _ in ranked[: max(0, MOST_TOKENS_A_STEP - len(answers))]]
        expected = len(answers) + np.cumsum([0, *chances])
        cost = self.costs.overhead(len(answers)) + len(answers) + np.arange(len(expected))
        count = int((expected / cost).argmax())
        # Chances fall along a draft, so the likeliest tokens are always the start of their drafts.
        lengths = Counter(owner for _, owner in ranked[:count])
        return [[token for token, _ in guess[: lengths[owner]]] for owner, guess in enumerate(guesses)]

    def guess(self, tokens: Sequence[int]) -> list[tuple[int, float]]:
        """Returns likely next tokens, each with the chance that it and all before it are right."""
        context, chance = list(tokens[-LONGEST_CONTEXT:]), 1.0
        longest = min(LONGEST_DRAFT, MAX_NEW_TOKENS - len(tokens))
        draft: list[tuple[int, float]] = []
        while len(draft) < longest and chance > LEAST_CHANCE and (step := self._next(context)):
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

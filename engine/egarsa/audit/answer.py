"""What a model said about one image, and which model said it."""

import math
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import fmean
from typing import Literal, get_args

from pydantic import BaseModel, Field

from egarsa.audit.schema import Audit, Form, parse_audit
from egarsa.audit.vocabulary import NO_OFFSETS, PerLevel
from egarsa.io.digest import digest

NumberType = Literal["float32", "bfloat16", "float16"]
# Batching on a server moves log-probabilities by hundredths, and other weights move them by more than this.
SAME_LOGPROBS = 0.3
# Without log-probabilities, two answers of one model share at least so much of their text.
SAME_TEXT = 0.6


@dataclass(frozen=True)
class Answer:
    text: str = ""
    audit: Audit | None = None
    # Why there is no audit.
    fault: str | None = None
    # Raw, at the token that decides the risk. None where a server does not give them.
    risk_logits: PerLevel | None = None
    # Tokens written, and how many of them the grammar chose against the model. Local models only.
    tokens: int = 0
    overruled: int = 0
    # The model that a server says it used, where that is not the one that was asked for.
    served_by: str | None = None
    # What a head makes of this answer. They then decide the risk.
    adapted_logits: PerLevel | None = None

    @classmethod
    def read(cls, text: str, form: Form, risk_logits: PerLevel | None, tokens: int = 0, overruled: int = 0) -> "Answer":
        try:
            return cls(text, parse_audit(text, form), None, risk_logits, tokens, overruled)
        except ValueError as fault:
            return cls(text, None, str(fault), risk_logits, tokens, overruled)


class Provenance(BaseModel):
    """The model behind a set of answers, as results record it."""

    model: str
    revision: str
    # Hashes of the base's and the adapter's content; of a served model, all that is known of them.
    weights: str
    adapter: str | None
    precision: str
    # Hashes of the wording.
    instruction: str
    single_hazard_instruction: str
    image_size: int
    scope: str
    quality: str
    # Applied to stored logits, so they are no part of `key`.
    offsets: PerLevel = NO_OFFSETS
    # The ids that its head was fitted to.
    learned_from: list[str] = Field([], exclude=True)

    @property
    def key(self) -> str:
        """Changes with anything that shapes a full audit."""
        return self._key(self.precision)

    @property
    def compatible_keys(self) -> set[str]:
        """The keys of this model in every number type. They differ only in rounding, so their answers may mix."""
        quantised = "nf4+" if self.precision.startswith("nf4") else ""
        if self.precision == "served":
            return {self.key}
        return {self._key(quantised + number_type) for number_type in get_args(NumberType)}

    def _key(self, precision: str) -> str:
        return digest(self.weights, self.adapter, precision, self.instruction, self.image_size)

    @property
    def caveat(self) -> str:
        return f"Model: {self.model}. {self.scope}"

    @property
    def notice(self) -> str:
        return f"{self.caveat} {self.quality}"


class Fingerprint(BaseModel):
    """A served model's answer to a fixed image. It shows when the weights behind a name have changed."""

    text: str
    risk: str | None
    # For each token written, the log-probabilities of the likeliest choices.
    choices: list[dict[str, float]]

    def matches(self, other: "Fingerprint") -> bool:
        if not (self.choices and other.choices):
            alike = SequenceMatcher(None, self.text.split(), other.text.split(), autojunk=False).ratio()
            return self.risk == other.risk and alike >= SAME_TEXT
        gaps = []
        for ours, theirs in zip(self.choices, other.choices, strict=False):
            our_best, their_best = (max(choices, key=choices.__getitem__) for choices in (ours, theirs))
            gaps += [abs(ours[token] - theirs[token]) for token in ours.keys() & theirs.keys()]
            if our_best != their_best:
                # One model can tip a near tie either way. After that, the two texts no longer compare.
                leads = (
                    ours[our_best] - ours.get(their_best, -math.inf),
                    theirs[their_best] - theirs.get(our_best, -math.inf),
                )
                if max(leads) > 2 * SAME_LOGPROBS:
                    return False
                break
        return fmean(gaps) <= SAME_LOGPROBS

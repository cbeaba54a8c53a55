"""What a model said about one image, and which model said it."""

from dataclasses import dataclass

from pydantic import BaseModel

from egarsa.audit.schema import Audit, Form, parse_audit
from egarsa.audit.vocabulary import NO_OFFSETS, PerLevel
from egarsa.io.digest import digest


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

    @property
    def key(self) -> str:
        """Changes with anything that shapes a full audit."""
        return digest(self.weights, self.adapter, self.precision, self.instruction, self.image_size)

    @property
    def caveat(self) -> str:
        return f"Model: {self.model}. {self.scope}"

    @property
    def notice(self) -> str:
        return f"{self.caveat} {self.quality}"

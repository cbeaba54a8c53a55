"""A model with a head, which rates the risk afresh. The hazards and the advice stay the model's own."""

from collections.abc import Iterator
from dataclasses import replace

from egarsa.audit.answer import Answer, Fingerprint
from egarsa.audit.head import Head, answer_inputs
from egarsa.audit.schema import Form
from egarsa.errors import InputError
from egarsa.model.auditor import Auditor, Jobs, K


def with_inputs(
    auditor: Auditor, jobs: Jobs[K], form: Form, features: bool
) -> Iterator[list[tuple[K, Answer, list[float]]]]:
    """Audits the images, and gives each answer with a head's inputs."""
    keyed = (job and ((job[0], auditor.features(job[1]) if features else []), job[1]) for job in jobs)
    for finished in auditor.stream(keyed, form):
        yield [(key, answer, answer_inputs(answer) + own) for (key, own), answer in finished]


class AdaptedAuditor(Auditor):
    def __init__(self, model: Auditor, head: Head) -> None:
        self.model, self.head = model, head
        self.provenance, self.batch_size = model.provenance, model.batch_size

    def stream(self, jobs: Jobs[K], form: Form = Form.FULL) -> Iterator[list[tuple[K, Answer]]]:
        for finished in with_inputs(self.model, jobs, form, self.head.needs_features):
            if any(len(inputs) != len(self.head.weights) for _, _, inputs in finished):
                raise InputError("This model's head was fitted to the image features of another base model.")
            yield [
                (key, replace(answer, adapted_logits=self.head.logits(inputs)) if answer.audit else answer)
                for key, answer, inputs in finished
            ]

    def fingerprint(self) -> Fingerprint | None:
        return self.model.fingerprint()

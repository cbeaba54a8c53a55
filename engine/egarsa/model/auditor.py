"""What every auditor does: images stream in, and answers stream out as they are ready."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image

from egarsa.audit.answer import Answer, Fingerprint, Provenance
from egarsa.audit.schema import Form
from egarsa.errors import InputError, Stopped

K = TypeVar("K")
# An image with the caller's key for it. None says that the next image has not arrived yet.
Jobs = Iterable[tuple[K, Image.Image] | None]


class Auditor(ABC):
    provenance: Provenance
    # The most images that it works on at a time.
    batch_size: int

    @abstractmethod
    def stream(self, jobs: Jobs[K], form: Form = Form.FULL) -> Iterator[list[tuple[K, Answer]]]:
        """Yields answers in the order that they finish. A job is taken only when there is room for it."""

    def audit(self, images: Sequence[Image.Image], form: Form = Form.FULL) -> list[Answer]:
        answers = dict(pair for finished in self.stream(enumerate(images), form) for pair in finished)
        return [answers[index] for index in range(len(images))]

    def features(self, image: Image.Image) -> list[float]:
        """Returns the image's frozen features, averaged over its patches. A server gives none."""
        return []

    def fingerprint(self) -> Fingerprint | None:
        """Returns the answer to a fixed image. Only a model whose weights cannot be hashed needs one."""
        return None


def checked_fingerprint(
    take: Callable[[], Fingerprint | None], stored: Fingerprint | None, output: Path
) -> Fingerprint | None:
    """Returns `stored` itself if the model that began `output` still answers, and otherwise the present one's."""
    latest = None
    # A request can fail, and a hosted model does not always repeat itself, so it gets three tries.
    for latest in filter(None, (take() for _ in range(3))):
        if not stored or latest.matches(stored):
            return stored or latest
    if stored and not latest:
        raise Stopped(
            f"The server gave no answer to a fixed test image, so it may not have the model that began {output}. "
            "Run the same command when it answers again."
        )
    return latest


def changed_weights(auditor: Auditor, output: Path) -> InputError:
    return InputError(
        f"The server's {auditor.provenance.model} answers a fixed test image differently from the model that "
        f"began {output}, so its weights have changed. Choose another file, or give --overwrite to start afresh."
    )

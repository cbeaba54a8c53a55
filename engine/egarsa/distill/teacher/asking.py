"""Asking the teacher: a large model on a server, with a long prompt full of rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from egarsa.audit.answer import Answer, Fingerprint
from egarsa.audit.schema import MAX_NEW_TOKENS, Audit, Form, json_schema
from egarsa.audit.vocabulary import Risk
from egarsa.dataset.frames import IMAGE_SIZE
from egarsa.distill.teacher.subjects import Subject
from egarsa.feedback import Feedback
from egarsa.imagery.fetching import Gatherer
from egarsa.imagery.online.overhead import Overhead
from egarsa.imagery.source import NoFrame
from egarsa.io.digest import digest
from egarsa.model.factory import read_prompt
from egarsa.model.served.client import ChatServer, Request, chat_request
from egarsa.model.served.fingerprint import probe_image, take_fingerprint

# Room for a model that thinks aloud before it answers.
MAX_TOKENS = 4096
DEFAULT_RULES = files("egarsa.distill.teacher") / "rules.txt"
# The answer's form and its categories, which no rules file replaces.
FORM = "\n\n".join(Form.FULL.instruction.split("\n\n")[1:3])
OWN_VIEW = "The first image is the view to audit."
OTHER_VIEWS = " The next {0} show the same place in other directions; use them to confirm what you see."
OVERHEAD = " The last is the place from above, about 70 m across, with north up and the camera at its centre."


@dataclass(frozen=True)
class TeacherOptions:
    server: str
    model: str
    rules: Path | None = None
    # The Medium-to-Low rule.
    correction: bool = True
    # An XYZ tile URL.
    overhead: str | None = None
    in_flight: int | None = None
    max_tokens: int = MAX_TOKENS


class Setup(BaseModel):
    """All that a pass at the gate depends on."""

    model: str
    # What the server says that name stands for.
    weights: str
    # A hash of the whole prompt.
    rules: str
    correction: bool
    overhead: bool


@dataclass(frozen=True)
class Reply:
    subject: Subject
    # As the teacher gave it, before any correction.
    answer: Answer
    image: Path | None = None
    # The model that the reply itself names.
    served_by: str | None = None


class Teacher:
    def __init__(self, options: TeacherOptions, feedback: Feedback) -> None:
        self.options, self.feedback = options, feedback
        rules = read_prompt(options.rules) if options.rules else DEFAULT_RULES.read_text("utf-8").strip()
        self.prompt = f"{rules}\n\n{FORM}"
        self.overhead = Overhead(options.overhead, feedback) if options.overhead else None
        self.server = ChatServer(options.server, options.model, options.in_flight, feedback)
        self.setup = Setup(
            model=options.model,
            weights=self.server.models[options.model].get("root") or options.model,
            rules=digest(self.prompt, OWN_VIEW, OTHER_VIEWS, OVERHEAD),
            correction=options.correction,
            overhead=bool(self.overhead),
        )

    def ask(self, subjects: list[Subject], stage: str) -> Iterator[Reply]:
        """In the order that they finish."""
        gatherer, unseen, done = Gatherer(self.feedback, workers=4), list[Reply](), 0

        def requests() -> Iterator[tuple[tuple[Subject, Path], Request] | None]:
            for arrival in gatherer.stream(self._request, subjects):
                if arrival and isinstance(arrival[1], NoFrame):
                    unseen.append(Reply(arrival[0], Answer(fault=str(arrival[1]))))
                yield (
                    ((arrival[0], arrival[1][0]), arrival[1][1]) if arrival and isinstance(arrival[1], tuple) else None
                )

        self.feedback.progress(stage, 0, len(subjects))
        for replies in self.server.stream(requests()):
            for (subject, image), reply in replies:
                answer = reply.answer(Form.FULL)
                if answer.audit:
                    self.server.window.grow()
                yield Reply(subject, answer, image, reply.model)
            done += len(replies)
            self.feedback.progress(stage, done + len(unseen), len(subjects))
        if gatherer.stop:
            raise gatherer.stop
        yield from unseen

    def fingerprint(self) -> Fingerprint | None:
        """Its length does not follow `max_tokens`, which may change after the gate."""
        return take_fingerprint(self.server, self._chat_request([probe_image()], OWN_VIEW, MAX_NEW_TOKENS))

    def corrected(self, audit: Audit) -> Audit:
        """The Medium-to-Low rule: a place is not Medium if the teacher itself rates every hazard there Low."""
        minor = all(hazard.severity is Risk.LOW for hazard in audit.hazards)
        if self.setup.correction and minor and audit.overall_risk_level is Risk.MEDIUM:
            return audit.model_copy(update={"overall_risk_level": Risk.LOW})
        return audit

    def _request(self, subject: Subject) -> tuple[Path, Request]:
        views, place = subject.views(), [subject.facts.get(name) for name in ("longitude", "latitude")]
        guide = OWN_VIEW + (OTHER_VIEWS.format(len(views) - 1) if len(views) > 1 else "")
        longitude, latitude = place
        if (
            self.overhead
            and longitude is not None
            and latitude is not None
            and (above := self.overhead.view(longitude, latitude))
        ):
            views, guide = [*views, above], guide + OVERHEAD
        return subject.keep(views[0]), self._chat_request(views, guide, self.options.max_tokens)

    def _chat_request(self, views: list[Image.Image], guide: str, max_tokens: int) -> Request:
        parts: list[str | Image.Image] = [*views, f"{self.prompt}\n\n{guide}"]
        return chat_request(parts, json_schema(Form.FULL, bounded_text=False), IMAGE_SIZE, max_tokens)

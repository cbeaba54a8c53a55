"""Two independent zero-shot readings of a free-text finding: a language model's, and an entailment model's."""

import json
from contextlib import suppress

from egarsa.audit.schema import answer_fields
from egarsa.audit.vocabulary import Category
from egarsa.errors import Stopped, requires_extra
from egarsa.feedback import Feedback
from egarsa.model.served.client import ChatServer, chat_request

NLI_MODEL = "facebook/bart-large-mnli"
# Room for a model that thinks aloud.
MAX_TOKENS = 2048
MEANINGS = {
    Category("vision_obstruction"): "something blocking the driver's view",
    Category("pedestrian_facilities"): "a missing footpath or pedestrian crossing",
    Category("shoulder_condition"): "a missing or narrow road shoulder",
    Category("roadside_severity"): "poles, trees or structures too close to the road",
    Category("road_markings"): "missing or faded road markings",
    Category("intersection"): "a badly designed junction",
    Category("embankment_safety"): "a steep embankment with no barrier",
    Category("speed_management"): "speeding or a lack of speed humps",
    Category("traffic_signs"): "missing or damaged traffic signs",
    Category("skid_resistance"): "a slippery road surface",
    Category("drainage"): "standing water or poor drainage",
    Category("bus_stoppage"): "buses stopping on the road",
}

# The likeliest category and the next, or none where the model gave no usable answer.
Ranking = list[Category]


def by_language_model(findings: list[str], server: ChatServer, feedback: Feedback) -> list[Ranking]:
    names = {"type": "string", "enum": list(map(str, Category))}
    schema = {
        "type": "object",
        "properties": {"first": names, "second": names},
        "required": ["first", "second"],
        "additionalProperties": False,
    }
    instruction = (
        "A road-safety auditor wrote the finding below. Choose the category that fits it best, and the next best. "
        'Reply with JSON alone: {"first": "<category>", "second": "<category>"}\n\n'
        + "".join(f"{category}: {meaning}\n" for category, meaning in MEANINGS.items())
    )
    requests = (
        chat_request([f"{instruction}\nFinding: {json.dumps(text, ensure_ascii=False)}"], schema, 0, MAX_TOKENS)
        for text in findings
    )
    rankings: dict[int, Ranking] = {}
    fault = ""
    for replies in server.stream(enumerate(requests)):
        for index, reply in replies:
            rankings[index] = _ranking(reply.text)
            if not rankings[index]:
                fault = f"For {findings[index]!r:.80}: {reply.fault or 'The reply names no category.'}"
            if not reply.fault:
                server.window.grow()
        feedback.progress("Asking the language model", len(rankings), len(findings))
    if not any(rankings.values()):
        raise Stopped(f"The language model read no finding, so nothing was written. {fault}")
    if unread := sum(not ranking for ranking in rankings.values()):
        feedback.warning(f"The language model did not read {unread:,} finding(s), so a person decides them. {fault}")
    return [rankings[index] for index in range(len(findings))]


def _ranking(reply: str) -> Ranking:
    ranking = []
    # A first choice counts even without a second.
    with suppress(ValueError, KeyError):
        said = answer_fields(reply)
        for key in ("first", "second"):
            ranking.append(Category(said[key]))
    return list(dict.fromkeys(ranking))


def by_entailment(findings: list[str], feedback: Feedback) -> list[tuple[Ranking, float]]:
    """Each with the first category's share of the probability."""
    with requires_extra("model"):
        import transformers

        from egarsa.model import hub

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    folder = str(hub.fetch(NLI_MODEL, "main", feedback))
    # Left to itself, transformers would fetch native code for some layers from the hub, and run it.
    options = {"use_kernels": False}
    classify = transformers.pipeline("zero-shot-classification", folder, device="cpu", model_kwargs=options)
    category_of = {meaning: category for category, meaning in MEANINGS.items()}
    readings = []
    for done, text in enumerate(findings, 1):
        feedback.stop_if_cancelled()
        result = classify(
            text, list(category_of), hypothesis_template="The problem is {}.", batch_size=len(category_of)
        )
        readings.append(([category_of[label] for label in result["labels"][:2]], result["scores"][0]))
        feedback.progress("Asking the entailment model", done, len(findings))
    return readings

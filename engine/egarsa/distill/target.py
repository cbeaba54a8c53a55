"""A record as the answer that a student should give, with the task that each part belongs to."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from egarsa.audit.schema import BEFORE_RISK, Form, json_schema
from egarsa.dataset.records import Record, Task
from egarsa.model.local.prompting import reply_text, risk_tokens

# A stretch of the answer, and its task. A stretch with no task is context, and is never supervised.
Piece = tuple[str, Task | None]
VALUE_TASKS = {"overall_risk_level": Task.RISK, "additional_recommendations": Task.RECOMMENDATION}
# A token that reaches into two pieces belongs to the first of these.
PRECEDENCE = (Task.RISK, None, Task.RECOMMENDATION, Task.HAZARD)


@dataclass(frozen=True)
class Target:
    tokens: list[int]
    # None for a token that gives no loss.
    tasks: list[Task | None]
    # The three levels' tokens, and the place where one of them stands if the risk is supervised.
    level_tokens: list[int]
    risk_at: int | None


def target_pieces(record: Record) -> list[Piece]:
    """One line of JSON, laid out by the schema that decoding is held to.

    A required value that the record lacks is left empty and unsupervised, so nothing is invented.
    """
    values: dict[str, Any] = record.model_dump(mode="json") | {"additional_recommendations": record.recommendation}
    if record.hazards is not None:
        hazards = values["hazards"][:1] if record.form is Form.SINGLE_HAZARD else values["hazards"]
        values["hazards"] = [h | {"hazard_name": h["name"], "hazard_category": h["category"]} for h in hazards]
    return list(_pieces(values, json_schema(record.form), Task.HAZARD))


def _pieces(value: Any, schema: dict[str, Any], task: Task) -> Iterator[Piece]:
    if value is None:
        yield ("[]" if schema["type"] == "array" else '""'), None
    elif schema["type"] == "object":
        keys = [key for key in schema["properties"] if key in schema["required"] or value.get(key)]
        for index, key in enumerate(keys):
            yield f'{", " if index else "{"}"{key}": ', task
            yield from _pieces(value.get(key), schema["properties"][key], VALUE_TASKS.get(key, task))
        yield "}", task
    elif schema["type"] == "array":
        yield "[", task
        for index, item in enumerate(value):
            yield (", " if index else ""), task
            yield from _pieces(item, schema["items"], task)
        yield "]", task
    else:
        yield '"', Task.HAZARD
        yield json.dumps(value, ensure_ascii=False)[1:-1], task
        yield '"', Task.HAZARD


def encode_target(processor: Any, instruction: str, record: Record) -> Target:
    pieces = target_pieces(record)
    answer = "".join(text for text, _ in pieces)
    reply = reply_text(processor, instruction, answer)
    task_of_character: list[Task | None] = [Task.HAZARD] * len(reply)
    start = reply.index(answer)
    task_of_character[start : start + len(answer)] = [task for text, task in pieces for _ in text]

    encoded = processor.tokenizer(reply, add_special_tokens=False, return_offsets_mapping=True)
    tasks = []
    for begin, end in encoded.offset_mapping:
        task = min(task_of_character[begin:end], key=PRECEDENCE.index, default=Task.HAZARD)
        tasks.append(task if task in record.tasks_available else None)
    (before_risk,) = BEFORE_RISK.findall(answer)
    return Target(
        encoded.input_ids,
        tasks,
        risk_tokens(processor.tokenizer, before_risk),
        tasks.index(Task.RISK) if Task.RISK in tasks else None,
    )

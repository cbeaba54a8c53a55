import json
from math import log

import pytest
import torch
from transformers import AutoProcessor

from egarsa.audit.schema import Form, parse_audit
from egarsa.audit.vocabulary import Risk
from egarsa.dataset.records import Record, Task
from egarsa.distill.loss import batch_loss, risk_adjustment, task_losses
from egarsa.distill.target import Target, encode_target, target_pieces
from tests.support.samples import SMOLVLM, record

HAZARD, RISK, ADVICE = Task
WEIGHTS = {HAZARD: 1.0, RISK: 1.0, ADVICE: 0.5}
NONE = torch.zeros(3)
# Five tokens of a vocabulary of four, in which 0, 1 and 2 are the levels.
TARGET = Target([3, 3, 0, 3, 3], [HAZARD, HAZARD, RISK, ADVICE, None], [0, 1, 2], 2)
CHANCES = torch.tensor([[0.1, 0.2, 0.2, 0.5], [0.25] * 4, [0.2, 0.3, 0.4, 0.1], [0.3, 0.3, 0.3, 0.1], [0.25] * 4])


@pytest.fixture(scope="module")
def processor():
    return AutoProcessor.from_pretrained(SMOLVLM)


def test_the_loss_is_each_tasks_own_mean_weighted():
    whole = task_losses(CHANCES.log(), TARGET, NONE)
    # (ln 2 + ln 4) / 2 + ln 5 + ln 10 / 2
    assert batch_loss([whole], WEIGHTS).item() == pytest.approx(1.039721 + 1.609438 + 1.151293)
    risk_only = task_losses(CHANCES.log(), Target(TARGET.tokens, [None, None, RISK, None, None], [0, 1, 2], 2), NONE)
    assert batch_loss([whole, risk_only], WEIGHTS).item() == pytest.approx((3.800451 + 1.609438) / 2)


@pytest.mark.parametrize(("tau", "expected"), [(1, -log(0.02 / (0.02 + 0.09 + 0.24 + 0.1))), (0, log(5))])
def test_the_adjustment_touches_only_the_risk_token(tau, expected):
    adjustment = risk_adjustment([Risk.LOW] + [Risk.MEDIUM] * 3 + [Risk.HIGH] * 6, tau)
    losses = task_losses(CHANCES.log(), TARGET, adjustment)
    assert [losses[task].item() for task in Task] == pytest.approx([1.039721, expected, log(10)])


def test_a_level_of_two_tokens_weighs_as_much_as_a_level_of_one():
    certain = torch.tensor([[0.2, 0.3, 0.4, 0.1], [1e-9, 1e-9, 1e-9, 1]]).log()
    assert task_losses(certain, Target([1, 3], [RISK, RISK], [0, 1, 2], 0), NONE)[RISK].item() == pytest.approx(
        -log(0.3)
    )


@pytest.mark.parametrize("available", [["risk"], ["hazard"], ["hazard", "recommendation"], list(Task)])
def test_masked_tasks_give_no_gradient(processor, available):
    fields = record(1, "Medium", recommendation="Mend the kerb")
    target = encode_target(processor, "Audit.", Record.model_validate(fields | {"tasks_available": available}))
    logits = torch.zeros(len(target.tokens), len(processor.tokenizer), requires_grad=True)
    batch_loss([task_losses(logits, target, torch.ones(3))], WEIGHTS).backward()
    taught = processor.tokenizer.decode([t for t, row in zip(target.tokens, logits.grad, strict=True) if row.any()])
    for task, words in (("hazard", "road_markings"), ("risk", "Medium"), ("recommendation", "Mend the kerb")):
        assert (words in taught) == (task in available)
    assert available != ["risk"] or taught == "Medium"


def test_the_risk_is_the_overall_one_not_a_severity(processor):
    target = encode_target(processor, "Audit.", Record.model_validate(record(1, "High")))
    assert processor.tokenizer.decode(target.tokens[: target.risk_at]).endswith('"overall_risk_level": "')
    assert target.tokens[target.risk_at] == target.level_tokens[2]
    assert target.tokens[-1] == processor.tokenizer.eos_token_id


def test_what_a_record_lacks_is_empty_and_unsupervised():
    pieces = target_pieces(Record.model_validate(record(1, land_use="mixed", recommendation='Say "ধীরে"')))
    text = "".join(piece for piece, _ in pieces)
    assert text == json.dumps(json.loads(text), ensure_ascii=False)
    assert [piece for piece, task in pieces if task is None] == ['""', '""', "[]"]
    assert parse_audit(text, Form.FULL).additional_recommendations == 'Say "ধীরে"'


def test_gold_records_take_the_single_hazard_form():
    gold = record(1, "Low", source="expert_gold", recommendation=None, tasks_available=["hazard", "risk"])
    assert "".join(piece for piece, _ in target_pieces(Record.model_validate(gold))) == (
        '{"hazards": [{"hazard_name": "Faded", "hazard_category": "road_markings"}], "overall_risk_level": "Low"}'
    )

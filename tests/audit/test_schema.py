import pytest
from hypothesis import given
from hypothesis import strategies as st

from egarsa.audit.schema import Form, parse_audit
from egarsa.audit.vocabulary import Category, Risk, counting_rule, likeliest, probabilities
from tests.support.samples import audit_json


@pytest.mark.parametrize("wrapper", ["{}", "```json\n{}\n```", f"<thought>{audit_json('Low')}</thought>{{}} Done."])
def test_an_audit_is_read_past_thinking_and_fences(wrapper):
    assert parse_audit(wrapper.replace("{}", audit_json("High")), Form.FULL).overall_risk_level is Risk.HIGH


@pytest.mark.parametrize(
    "text",
    [
        f"<thought>{audit_json('Low')}",
        '{"overall_risk_level": "Low"}',
        audit_json("Severe"),
        audit_json(categories=["fire"]),
        audit_json().replace(', "severity": "High"', ""),
    ],
)
def test_a_broken_answer_is_no_audit(text):
    with pytest.raises(ValueError, match="The answer"):
        parse_audit(text, Form.FULL)


@given(st.integers(0, len(audit_json()) - 1))
def test_no_cut_off_answer_is_an_audit(length):
    with pytest.raises(ValueError, match="The answer"):
        parse_audit(audit_json()[:length], Form.FULL)


def test_a_repeated_hazard_counts_once():
    assert len(parse_audit(audit_json(categories=["drainage"] * 5), Form.FULL).hazards) == 1


@given(st.tuples(*[st.floats(-1e4, 1e4)] * 3), st.tuples(*[st.floats(-8, 8)] * 3))
def test_the_likeliest_level_has_the_largest_probability(logits, offsets):
    shares = probabilities(logits, offsets)
    assert sum(shares) == pytest.approx(1) and shares[likeliest(logits, offsets).rank] == max(shares)


def test_a_tie_goes_to_the_worse_level():
    assert likeliest((1, 1, 0)) is Risk.MEDIUM


def test_the_counting_rule():
    assert [counting_rule([Risk.MEDIUM] * 3 + [Risk.HIGH] * n) for n in range(4)] == ["Low", "Medium", "High", "High"]


@pytest.mark.parametrize("form", Form)
def test_instructions_name_every_category(form):
    assert all(category in form.instruction for category in Category)

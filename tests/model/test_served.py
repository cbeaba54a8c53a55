import pytest

from egarsa.audit.schema import Form, json_schema
from egarsa.errors import InputError, Stopped
from egarsa.model.auditor import ModelOptions, open_auditor
from egarsa.model.profile import Profile
from egarsa.model.served import UNLISTED, risk_logprobs
from tests.support.samples import audit_json, noise
from tests.support.servers import Reply

BASE = "Qwen/Qwen3-VL-8B-Instruct"


@pytest.fixture
def connect(server, feedback):
    return lambda model="student", **options: open_auditor(ModelOptions(model, server=server.url, **options), feedback)


def test_the_request_is_greedy_and_held_to_the_schema(connect, server, monkeypatch):
    monkeypatch.setenv("EGARSA_SERVER_KEY", "sk-1")
    (answer,) = connect().audit([noise(0)])
    request = server.requests[-1]
    assert (request.body["temperature"], request.headers["Authorization"]) == (0, "Bearer sk-1")
    assert request.body["response_format"]["json_schema"]["schema"] == json_schema(Form.FULL)
    assert request.body["messages"][0]["content"][1]["text"] == Form.FULL.instruction
    assert answer.risk_logits == (-3.0, -2.0, -0.2)


def test_the_base_is_not_taken_for_its_adapter(connect, server, feedback):
    server.models = [{"id": BASE}, {"id": "eg-arsa", "parent": BASE}]
    with pytest.raises(InputError, match=r"without the adapter.*eg-arsa"):
        connect(BASE, profile="eg-arsa")
    with pytest.raises(InputError, match="no model named student"):
        connect()
    assert "0.48" in connect("eg-arsa").provenance.quality
    assert "unmeasured" in connect(BASE).provenance.quality and "adapters are not used" in feedback.messages[0]


def test_a_server_that_refuses_logprobs_still_audits(connect, server):
    refusal = Reply([{"error": {"message": 'Unknown name "logprobs"'}}], 400)
    server.fault = lambda request: refusal if request.body and "logprobs" in request.body else None
    (answer,) = connect().audit([noise(0)])
    assert answer.audit and answer.risk_logits is None


@pytest.mark.parametrize(
    "fault", [Reply(b"<html>"), Reply(b"", 500), Reply({"choices": []}), Reply({"choices": [None]})]
)
def test_a_bad_reply_is_a_failure(connect, server, fault):
    server.fail("/completions", *[fault] * 9)
    (answer,) = connect().audit([noise(0)])
    assert answer.audit is None and answer.fault


def test_an_operating_point_is_never_skipped_in_silence(connect, server, tmp_path):
    Profile(name="shifted", base="any", risk_offsets=(1, 0, 0)).save(tmp_path)
    server.auditor = lambda image: (audit_json(), None)
    with pytest.raises(Stopped, match="operating point"):
        connect(profile=str(tmp_path), operating_point=True).audit([noise(0)])


def test_nan_logprobs_are_a_failure(connect, server):
    server.auditor = lambda image: (audit_json("Low"), {"Low": float("nan")})
    assert connect().audit([noise(0)])[0].audit is None


def test_a_refused_key_stops_and_stays_hidden(connect, server, monkeypatch):
    monkeypatch.setenv("EGARSA_SERVER_KEY", "sk-secret")
    server.fail("/completions", Reply(b"Bad key sk-secret", 401))
    with pytest.raises(Stopped, match=r"Bad key \[hidden\]"):
        connect().audit([noise(0)])


@pytest.mark.parametrize(("change", "cause"), [(("/v1", ""), "ending in /v1"), (("//", "//me:pw@"), "without a key")])
def test_a_wrong_address_names_the_cause(server, feedback, change, cause):
    with pytest.raises(InputError, match=cause):
        open_auditor(ModelOptions("student", server=server.url.replace(*change)), feedback)


def test_a_level_joined_to_its_quote_is_read():
    top = [{"token": ' "High', "logprob": -0.5}, {"token": ' "Medium', "logprob": -1}, {"token": ' "', "logprob": -2}]
    tokens = [{"token": '{"overall_risk_level":'}, {"token": ' "High', "top_logprobs": top}, {"token": '"}'}]
    assert risk_logprobs(tokens) == (UNLISTED, -1, -0.5)

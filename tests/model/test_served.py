import threading
import time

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


def test_requests_in_flight_grow_to_fill_the_server_and_back_off(connect, server):
    """The server takes 20 at once, and holds each until it is full or a moment has passed."""
    lock, full, load, refused = threading.Lock(), threading.Event(), [0], []

    def serve(request):
        with lock:
            if load[0] == 20:
                refused.append(request)
                full.set()
                return Reply(b"Busy", 503, {"Retry-After": 1})
            load[0] += 1
        full.wait(0.3)
        time.sleep(0.1)
        with lock:
            load[0] -= 1

    auditor = connect()
    server.fault = serve
    assert all(answer.audit for answer in auditor.audit([noise(0)] * 300))
    assert 0 < len(refused) < 100 and auditor.server.window.size < 40 and len(server.images) == 300


def test_gemini_says_how_long_to_wait_and_when_not_to(connect, server, feedback, monkeypatch):
    def quota(name):
        details = [{"violations": [{"quotaId": f"GenerateRequests{name}PerProject"}]}, {"retryDelay": "21s"}]
        return Reply([{"error": {"code": 429, "details": details}}], 429)

    waits = []
    monkeypatch.setattr(feedback.cancelled, "wait", waits.append)
    server.auditor = lambda image: (f"<thought>{audit_json('Low')}</thought>```json\n{audit_json('High')}\n```", None)
    server.fail("/completions", quota("PerMinute"))
    assert connect().audit([noise(0)])[0].audit.overall_risk_level == "High" and waits == [21]
    server.fail("/completions", quota("PerDay"))
    with pytest.raises(Stopped, match="for the day"):
        connect().audit([noise(0)])
    assert waits == [21]

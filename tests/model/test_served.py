import json
import threading
import time

import pytest

from egarsa.audit.schema import Form, json_schema
from egarsa.errors import InputError, Stopped
from egarsa.model.factory import open_auditor
from egarsa.model.options import ModelOptions
from egarsa.model.profile import Profile
from egarsa.model.served import client
from egarsa.model.served.auditor import UNLISTED, risk_logprobs
from tests.support.samples import audit_json, noise
from tests.support.servers import Reply

CUT_OFF = ('{"location_description": "A road, a road, a road', None)
BASE = "Qwen/Qwen3-VL-8B-Instruct"


@pytest.fixture
def connect(server, feedback):
    return lambda model="student", **options: open_auditor(ModelOptions(model, server=server.url, **options), feedback)


def test_the_request_is_greedy_and_held_to_the_schema(connect, server, monkeypatch):
    monkeypatch.setenv("EGARSA_SERVER_KEY", "sk-1")
    (answer,) = connect().audit([noise(0)])
    request = server.requests[-1]
    assert (request.body["temperature"], request.headers["Authorization"]) == (0, "Bearer sk-1")
    assert request.body["response_format"]["json_schema"]["schema"] == json_schema(Form.FULL, bounded_text=False)
    assert request.body["reasoning_effort"] == "none" and request.body["chat_template_kwargs"] == {
        "enable_thinking": False
    }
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
    # This is how vLLM lists a base that is served under the adapter's name.
    server.models = [{"id": "eg-arsa", "root": BASE, "parent": None}]
    with pytest.raises(InputError, match="without the adapter"):
        connect("eg-arsa")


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


def test_a_request_that_is_turned_away_again_and_again_shrinks_the_window_once(connect, server):
    auditor = connect()
    server.fail("/completions", *[Reply(b"Busy", 503)] * 3)
    assert auditor.audit([noise(0)])[0].audit
    shrunk = 0.8 * client.FIRST_IN_FLIGHT
    assert auditor.server.window.size == pytest.approx(shrunk + 1 / shrunk)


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


def test_a_setting_that_the_server_does_not_know_is_dropped_and_the_others_stay(connect, server):
    refusal = Reply({"error": "Unrecognized request argument supplied: chat_template_kwargs"}, 400)
    server.fault = lambda request: refusal if request.body and "chat_template_kwargs" in request.body else None
    assert connect().audit([noise(0)])[0].risk_logits and "reasoning_effort" in server.requests[-1].body


def test_thinking_that_uses_up_the_tokens_is_named(connect, server):
    server.fail("/completions", Reply({"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}))
    assert "while the model was thinking" in connect().audit([noise(0)])[0].fault


@pytest.mark.parametrize("trickles", [True, False])
def test_a_reply_has_a_deadline_and_the_wait_is_reported(connect, server, feedback, monkeypatch, trickles):
    monkeypatch.setattr(client, "TIMEOUT_S", (10, 1))
    monkeypatch.setattr(client, "SILENCE_S", 0.3)
    auditor = connect()
    server.fault = lambda request: Reply(b" " * 500, seconds_a_byte=0.05) if trickles else time.sleep(5)
    with pytest.raises(Stopped, match="timed out"):
        auditor.audit([noise(0)])
    assert "Still waiting" in feedback.messages[0]


@pytest.mark.parametrize(
    ("probe", "is_same"),
    [
        ((audit_json("High"), {"High": -0.22, "Med": -1.9, "Low": -3.1}), True),
        ((audit_json("High"), {"High": -0.01, "Med": -5.0, "Low": -7.0}), False),
        ((audit_json("Low"), {"Low": -0.1, "Med": -3.0, "High": -4.0}), False),
        ((audit_json("High"), None), True),
        ((audit_json("Medium"), None), False),
        (CUT_OFF, False),
    ],
)
def test_other_weights_behind_one_name_are_noticed_when_a_run_continues(site, probe, is_same):
    site.photo(25)
    site.audit()
    site.photo(125)
    site.server.probe = probe
    if not is_same:
        with pytest.raises(InputError, match="weights have changed"):
            site.audit()
    assert site.audit(overwrite=not is_same).counts["audited"] == 2
    assert len(site.server.images) == (2 if is_same else 3)


def test_a_first_answer_that_is_cut_off_still_identifies_the_model(site):
    site.server.probe, other = CUT_OFF, site.server.probe
    for metres in (25, 125):
        site.photo(metres)
        site.audit()
    site.photo(225)
    site.server.probe = other
    with pytest.raises(InputError, match="weights have changed"):
        site.audit()


def test_a_run_does_not_continue_with_a_model_that_cannot_be_checked(site):
    site.photo(25)
    site.audit()
    site.photo(125)
    site.server.probe = ({"not": "text"}, None)
    with pytest.raises(Stopped, match="no answer to a fixed test image"):
        site.audit(overwrite=True)
    assert len(site.rows("answers")) == len(site.server.images) == 1


def test_xgrammar_takes_the_servers_schema_and_allows_escapes_in_text():
    xgrammar = pytest.importorskip("xgrammar", reason="it is part of servers, which run on Linux")
    from xgrammar.testing import _is_grammar_accept_string as accepts

    grammar = xgrammar.Grammar.from_json_schema(json.dumps(json_schema(Form.FULL, bounded_text=False)))
    assert accepts(grammar, audit_json(advice='Widen by 1 m – "now".'))
    assert not accepts(grammar, audit_json("Severe"))


@pytest.mark.parametrize(
    "measured",
    [
        {"at_chance": True},
        {"quality": "Its QWK was 0.00 on the 80 validation records that chose its checkpoint."},
        {"quality": "It reached QWK 0.050 [-0.163, 0.131] on 160 test records."},
    ],
)
def test_a_model_at_chance_is_refused_unless_asked_for(connect, tmp_path, measured):
    Profile(name="flat", base="any", **measured).save(tmp_path)
    with pytest.raises(InputError, match="no better than chance"):
        connect(profile=str(tmp_path))
    assert connect(profile=str(tmp_path), allow_chance_level=True).audit([noise(0)])[0].audit

import pytest

from egarsa.audit.schema import Form
from egarsa.distill.predict import predict_file
from egarsa.errors import InputError
from egarsa.evaluation.predictions import read_predictions
from egarsa.model.options import ModelOptions
from tests.support.samples import audit_json, noise, write_corpus
from tests.support.servers import PROBE_URL, Reply


def test_each_tier_gets_its_instruction_and_a_rerun_continues(tmp_path, server, feedback):
    records, output = write_corpus(tmp_path), tmp_path / "said.jsonl"
    options = ModelOptions("student", server=server.url, batch_size=1)
    server.fail("/completions", Reply(b"Bad image", 400))
    first = predict_file(records, output, "test", options, feedback)
    assert [(p.record_id, p.overall_risk_level) for p in first] == [("11", None), ("12", "High"), ("13", "High")]

    predict_file(records, output, "test", options, feedback)
    parts = [request.body["messages"][0]["content"] for request in server.requests if request.body]
    asked = [text["text"] for image, text in parts if image["image_url"]["url"] != PROBE_URL]
    assert asked == [form.instruction for form in (Form.FULL, Form.FULL, Form.SINGLE_HAZARD, Form.FULL)]
    assert read_predictions(output)["11"].risk_logits == (-3, -2, -0.2)

    noise(99).save(tmp_path / "13.png")
    server.auditor = lambda image: (audit_json("Medium", ["lighting", "drainage"]), None)
    redone = predict_file(records, output, "test", options, feedback)
    assert [p.overall_risk_level for p in redone] == ["High", "High", "Medium"]
    assert redone[2].categories == {"drainage"} and "lighting" in redone[2].fault

    with pytest.raises(InputError, match="another model or setting"):
        predict_file(records, output, "test", ModelOptions("student", server=server.url, constrained=False), feedback)


@pytest.mark.parametrize("kept_rows", [1, 3])
def test_other_weights_behind_a_servers_name_do_not_continue_a_file(tmp_path, server, feedback, kept_rows):
    records, output = write_corpus(tmp_path), tmp_path / "said.jsonl"
    options = ModelOptions("student", server=server.url)
    predict_file(records, output, "test", options, feedback)
    output.write_text("".join(output.read_text().splitlines(True)[:kept_rows]))
    # The row with the fingerprint is asked again.
    noise(99).save(tmp_path / "11.png")
    predict_file(records, output, "test", options, feedback)
    assert [bool(own.fingerprint) for own in read_predictions(output).values()] == [True, False, False]
    server.probe = (audit_json("Low"), None)
    with pytest.raises(InputError, match="weights have changed"):
        predict_file(records, output, "test", options, feedback)


def test_unconstrained_nonsense_is_a_missing_answer(tmp_path, qwen, feedback):
    options = ModelOptions(str(qwen), "cpu", constrained=False, image_size=64)
    said = predict_file(write_corpus(tmp_path, train=5), tmp_path / "said.jsonl", "val", options, feedback)
    assert [(p.overall_risk_level, p.overruled, p.provenance.image_size) for p in said] == [(None, 0, 64)] * 3

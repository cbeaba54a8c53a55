import json

import pytest

from egarsa.audit.head import Head
from egarsa.dataset.records import read_records
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction, read_predictions
from egarsa.evaluation.profiles import profile_behind, store_quality
from egarsa.evaluation.scoring import Scorer
from egarsa.feedback import Feedback
from egarsa.model.files import content_digest
from egarsa.model.profile import Profile, find_profile
from tests.support.samples import record, write_jsonl
from tests.support.site import egarsa

TRUTHS = ["Low", "Medium", "High", "High", "High", "Medium"]
HAZARD = {"hazard_category": "road_markings", "severity": "High"}


@pytest.fixture
def files(tmp_path):
    rows = [record(i, risk, source="<b>a</b>" if i < 3 else "b") for i, risk in enumerate(TRUTHS)]
    said = [
        {"record_id": 0, "overall_risk_level": "low", "hazards": [], "risk_logits": [2, 1, 0]},
        {"record_id": "1", "overall_risk_level": "Medium", "hazards": [HAZARD], "risk_logits": [0, 1, 2]},
        {
            "record_id": "2",
            "overall_risk_level": "High",
            "hazards": [HAZARD, {"category": "drainage", "severity": "Low"}],
        },
        {"record_id": "3", "overall_risk_level": "Severe", "hazards": "none"},
        {"record_id": "4", "overall_risk_level": None, "hazards": []},
    ]
    perfect = [{"record_id": str(i), "overall_risk_level": risk, "hazards": [HAZARD]} for i, risk in enumerate(TRUTHS)]
    named = {"records": [*rows, record("t", split="train")], "said": said, "perfect": perfect}
    return [write_jsonl(tmp_path / f"{name}.jsonl", content) for name, content in named.items()]


def test_missing_and_unparseable_answers_count_against_the_model(files):
    scores = Scorer("said", read_predictions(files[1])).evaluate(read_records(files[0], "test"))
    assert (scores.n, scores.missing, scores.confusion) == (6, 3, [[1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 2]])
    assert (scores.risk["accuracy"].value, scores.hazards["micro_f1"].value) == pytest.approx((0.5, 4 / 9))
    assert (scores.baseline_level, scores.baseline["accuracy"].value, scores.baseline["qwk"].value) == ("High", 0.5, 0)
    assert [tier.risk["accuracy"].value for tier in scores.tiers.values()] == [1, 0]
    checks = {name: estimate.value for name, estimate in scores.reliability.items()}
    assert checks == {
        "answered": 0.5,
        "risk_token": 0.5,
        "text_matches_logits": 0.5,
        "counting_rule": 2 / 3,
        "overruled": None,
    }


def test_the_command_compares_models_and_writes_a_page(files, tmp_path):
    done = egarsa("evaluate", *files, "--json", "--report", tmp_path / "report.html")
    result = json.loads(done.stdout)
    assert result["n"] == 6 and set(result["risk"]["qwk"]) == {"value", "low", "high"}
    assert result["others"][0]["risk"]["qwk"]["value"] == 1
    assert result["differences"][0]["risk"]["accuracy"]["value"] == -0.5
    page = (tmp_path / "report.html").read_text()
    assert "Tier &lt;b&gt;a" in page and "<b>" not in page and "Always High" in page and "data:image/png" in page


def test_the_operating_point_is_fitted_on_val_and_applied_to_test(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    # This model never says Low, though its logits tell Low apart.
    logits = {"Low": [1, 2, -5], "Medium": [-1, 2, 0], "High": [-3, 0, 2]}
    rows = [record(f"{split}{risk}", risk, split=split) for split in ("val", "test") for risk in logits]
    said = [
        {
            "record_id": r["record_id"],
            "overall_risk_level": r["overall_risk_level"].replace("Low", "Medium"),
            "risk_logits": logits[r["overall_risk_level"]],
        }
        for r in rows
    ]
    files = write_jsonl(tmp_path / "r.jsonl", rows), write_jsonl(tmp_path / "p.jsonl", said)
    tuned = tmp_path / "tuned"
    assert egarsa("operating-point", *files, "--model", "eg-arsa", "-o", tuned).returncode == 0
    done = egarsa("evaluate", *files, "--operating-point", tuned, "--save-quality", tuned)
    profile = find_profile(str(tuned))
    assert profile.risk_offsets == (1.1, 0, 0) and profile.adapter == find_profile("eg-arsa").adapter
    assert "QWK 1.000" in profile.quality and "operating point" in profile.quality and "1.000" in done.stdout
    assert profile.quality.startswith("It reached QWK 0.667")


def test_an_operating_point_does_not_unlock_a_model_that_is_at_chance_without_it(tmp_path):
    logits = {"Low": (1, 0, 2), "Medium": (-1, 1, 2), "High": (-3, -2, 2)}
    records = read_records(write_jsonl(tmp_path / "r.jsonl", [record(n, [*logits][n % 3]) for n in range(30)]))
    said = {
        r.record_id: Prediction(
            record_id=r.record_id, overall_risk_level="High", risk_logits=logits[r.overall_risk_level]
        )
        for r in records
    }
    Profile(name="flat", base="any").save(tmp_path)
    scorer = Scorer("flat", said, (0, 0, -2))
    store_quality(tmp_path, scorer, records, scorer.evaluate(records), "test", Feedback())
    profile = find_profile(str(tmp_path))
    assert profile.at_chance and "It reached QWK 0.000" in profile.quality and "QWK 1.000" in profile.quality


def test_records_that_a_head_was_fitted_to_do_not_give_its_quality(files, tmp_path):
    Profile(name="x", base="x", head=Head(weights=[1], limits=(0, 1), slope=1, learned_from=["4"])).save(tmp_path)
    done = egarsa("evaluate", files[0], files[2], "--save-quality", tmp_path)
    assert done.returncode == 2 and "fitted to 1 records" in done.stderr


def test_a_file_with_several_models_answers_is_refused_and_a_servers_own_name_is_kept(files):
    records, said = read_records(files[0], "test"), read_predictions(files[2])
    for own in said.values():
        own.provenance, own.served_by = Profile(name="m", base="m").provenance("m", "m", None, "served"), "larger"
    assert Scorer("said", said).evaluate(records).provenance.model == "larger"
    with pytest.raises(InputError, match="answered with larger"):
        profile_behind("eg-arsa", said.values(), Feedback())
    said["3"].served_by = None
    with pytest.raises(InputError, match=r"several models or settings \(larger, m\)"):
        Scorer("said", said).evaluate(records)


def test_figures_of_a_merged_model_are_not_stored_in_another_of_its_name(tmp_path):
    Profile(name="student", base=".").save(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"one")
    provenance = find_profile(str(tmp_path)).provenance("", content_digest(tmp_path, Feedback()), None, "float32")
    said = [Prediction(record_id="1", provenance=provenance)]
    assert profile_behind(str(tmp_path), said, Feedback()).name == "student"
    (tmp_path / "model.safetensors").write_bytes(b"another")
    with pytest.raises(InputError, match="other weights"):
        profile_behind(str(tmp_path), said, Feedback())


def test_figures_of_one_model_are_not_stored_in_another(tmp_path):
    other = Profile(name="eg-arsa", base="x", image_size=512).provenance("", "", None, "")
    with pytest.raises(InputError, match="another image size"):
        profile_behind("eg-arsa", [Prediction(record_id="1", provenance=other)], Feedback())

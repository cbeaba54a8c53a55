"""The gate, with stand-in teachers, and the whole chain on drawn scenes."""

import csv
import json
import os
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

from egarsa import pipeline
from egarsa.audit.vocabulary import LEVELS
from egarsa.dataset.frames import records_from_reviews
from egarsa.dataset.records import read_records, write_records
from egarsa.dataset.splits import assign_splits, split_like
from egarsa.distill.teacher.asking import TeacherOptions
from egarsa.distill.teacher.checking import draw_sample, read_verdicts
from egarsa.distill.teacher.gate import calibrate, gate_tables
from egarsa.distill.teacher.labelling import label
from egarsa.errors import InputError, Stopped
from egarsa.io.spreadsheets import write_sheet
from scenes.drawing import draw
from scenes.scene import random_scene
from tests.support.samples import audit_json, bearing_of, compass_panorama, noise, place, record, write_jsonl
from tests.support.servers import Reply, StandIn, images_in, jpeg
from tests.support.site import egarsa

WIDTH = 96
SECRET_FINDING = "Only the experts know this."


def truth(image):
    """Each scene is drawn at its own width, which tells the stand-in which it is."""
    return LEVELS[(image.width - WIDTH) % 3]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for index in range(75):
        draw(random_scene(f"teacher {index}", LEVELS[index % 3])).resize((WIDTH + index, 64)).save(
            folder / f"{index}.png"
        )
    hazards = [{"name": "Ponding", "category": "drainage", "observation": SECRET_FINDING, "severity": "High"}]
    experts = [
        record(
            i,
            LEVELS[i % 3],
            source="expert_silver",
            location=f"site {i}",
            hazards=hazards,
            latitude=24,
            longitude=90 + i / 1000,
            split="train" if i < 54 else "test",
        )
        for i in range(60)
    ]
    write_jsonl(folder / "experts.jsonl", experts)
    write_jsonl(
        folder / "bulk.jsonl", [{"record_id": i, "image": f"{i}.png", "location": f"site {i}"} for i in range(60, 75)]
    )
    return folder


@pytest.fixture
def teacher(server):
    server.auditor = lambda image: (audit_json(truth(image)), None)
    return TeacherOptions(server.url, "student")


@pytest.fixture
def gate(scenes, teacher, tmp_path, feedback, server):
    calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback)
    server.requests.clear()
    return tmp_path / "gate.json"


def test_the_whole_chain(scenes, teacher, site, qwen, tmp_path):
    def run(*arguments):
        done = egarsa(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    served = "--server", teacher.server, "--model", teacher.model
    assert "passed the gate: κ 1.000" in run(
        "teacher", "calibrate", scenes / "experts.jsonl", *served, "-o", "gate.json"
    )
    run("teacher", "label", scenes / "bulk.jsonl", "--gate", "gate.json", *served, "-o", "labels.jsonl")
    labels = read_records(tmp_path / "labels.jsonl")
    assert [(r.overall_risk_level, r.labels, r.gate["kappa"]) for r in labels] == [
        (LEVELS[i % 3], "model-labelled", 1) for i in range(15)
    ]
    run("dataset", "split", "labels.jsonl", "-o", "records.jsonl", "--val", "0.3", "--test", "0")
    (tmp_path / "recipe.toml").write_text(
        f'records = "records.jsonl"\noutput = "mine"\ndevice = "cpu"\n'
        f'[model]\nname = "mine"\nbase = "{qwen.as_posix()}"\n[training]\nepochs = 1\nbatch = 4\n'
    )
    # Three steps teach random weights nothing, and the command says so.
    assert "no better than chance" in egarsa("train", "recipe.toml", cwd=tmp_path).stderr
    run("predict", scenes / "experts.jsonl", "--model", "mine", "--device", "cpu", "-o", "said.jsonl")
    assert json.loads(run("evaluate", scenes / "experts.jsonl", "said.jsonl", "--json"))["n"] == 6
    site.photo(25, image=Image.open(scenes / "0.png"))
    site.audit(model=pipeline.ModelOptions(str(tmp_path / "mine"), "cpu", allow_chance_level=True))
    assert [site.rows("frames")[0][name] for name in ("status", "model")] == ["audited", "mine"]


def test_the_teacher_sees_no_finding_and_no_test_record(scenes, teacher, server, tmp_path, feedback):
    server.fail("/completions", Reply(b"", 400))
    assert [calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback).n for _ in range(2)] == [
        53,
        54,
    ]
    assert sorted(image.width - WIDTH for image in server.images) == list(range(54))
    assert not any(
        word in json.dumps(request.body) for request in server.requests for word in (SECRET_FINDING, "site 1")
    )


def test_a_finished_calibration_is_never_reused(scenes, teacher, server, gate, feedback):
    server.auditor = lambda image: (audit_json("Low"), None)
    assert calibrate(scenes / "experts.jsonl", gate, teacher, feedback).kappa.value == pytest.approx(0)


def test_an_unfinished_calibration_is_not_reused_for_other_weights(scenes, teacher, server, tmp_path, feedback):
    server.fail("/completions", Reply(b"", 400))
    assert calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback).passed
    server.probe = audit_json("Low"), None
    server.auditor = lambda image: server.probe
    assert not calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback).passed


def test_a_bad_teacher_is_refused_and_told_why(scenes, teacher, server, gate, tmp_path, feedback):
    def said(index):
        return LEVELS[2 if index % 2 else index % 3]

    server.auditor = lambda image: (audit_json(said(image.width - WIDTH)), None)
    (tmp_path / "rules.txt").write_text("Be strict.")
    served = "--server", teacher.server, "--model", teacher.model, "--rules", tmp_path / "rules.txt"
    done = egarsa("teacher", "calibrate", scenes / "experts.jsonl", *served, "-o", gate)
    measured = json.loads(gate.read_text())
    assert done.returncode == 1 and "missed the gate" in done.stderr and "Against the earlier gate" in done.stdout
    assert measured["kappa"]["value"] == pytest.approx(
        cohen_kappa_score([LEVELS[i % 3] for i in range(54)], list(map(said, range(54))))
    )
    assert measured["kappa"]["low"] < 0.5 < measured["kappa"]["high"]
    gate.write_text(json.dumps(measured | {"passed": True}))
    server.images.clear()
    done = egarsa("teacher", "label", scenes / "bulk.jsonl", "--gate", gate, *served, "-o", tmp_path / "labels.jsonl")
    assert done.returncode == 2 and not server.images and not (tmp_path / "labels.jsonl").exists()


def test_the_report_names_what_is_over_and_under_flagged(scenes, teacher, server, tmp_path, feedback):
    server.auditor = lambda image: (audit_json("Low" if image.width == WIDTH + 2 else truth(image)), None)
    _, categories, worst = gate_tables(
        calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback), None
    )
    assert categories.rows == [["Road markings", "54", "0"], ["Drainage", "0", "54"]] and worst.rows[0][:3] == [
        "2",
        "High",
        "Low",
    ]


@pytest.mark.parametrize(("valid", "kappa_known"), [(49, True), (0, False)])
def test_too_few_valid_answers_do_not_pass(scenes, teacher, server, tmp_path, feedback, valid, kappa_known):
    wrong = [audit_json(categories=["potholes"]), "<thought>" + audit_json()]
    server.auditor = lambda image: (
        audit_json(truth(image)) if image.width - WIDTH < valid else wrong[image.width % 2],
        None,
    )
    gate = calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback)
    assert (gate.n, gate.passed, gate.kappa.value is not None) == (valid, False, kappa_known)


@pytest.mark.parametrize("change", ["rules", "correction", "model", "overhead", "rerouted", "weights"])
def test_any_change_voids_a_pass(scenes, teacher, server, tmp_path, feedback, change):
    rules, server.models = tmp_path / "rules.txt", [{"id": "student"}, {"id": "other"}]
    rules.write_text("Flag what you see.")
    same = {"server": server.url, "model": "student", "rules": rules}
    assert calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", TeacherOptions(**same), feedback).passed
    rules.write_text("Flag all you see." if change == "rules" else "\ufeffFlag what you see.\r\n", "utf-8", newline="")
    if change == "rerouted":
        server.fault = lambda request: (
            request.body and Reply({"model": "cheaper", "choices": [{"message": {"content": audit_json()}}]})
        )
    if change == "weights":
        server.probe = audit_json("Low"), None
    other = {"correction": False, "model": "other", "overhead": f"{server.url}/{{z}}/{{x}}/{{y}}"}
    options = TeacherOptions(**same | ({change: other[change]} if change in other else {}))
    with pytest.raises((InputError, Stopped), match="Calibrate it first"):
        label(scenes / "bulk.jsonl", tmp_path / "labels.jsonl", tmp_path / "gate.json", options, feedback)
    assert not "".join(path.read_text() for path in tmp_path.glob("labels.jsonl"))


def test_labelling_resumes_and_never_touches_another_file(scenes, teacher, server, gate, tmp_path, feedback):
    output, good = tmp_path / "labels.jsonl", server.auditor
    server.auditor = lambda image: ("Sorry.", None) if image.width % 5 == 0 else good(image)
    assert len(label(scenes / "bulk.jsonl", output, gate, teacher, feedback).failed) == 3
    output.write_bytes(output.read_bytes()[:-30])
    server.auditor, server.images = good, []
    assert label(scenes / "bulk.jsonl", output, gate, teacher, feedback).records == 15 and len(server.images) == 4
    with pytest.raises(InputError, match="did not label"):
        label(scenes / "bulk.jsonl", scenes / "experts.jsonl", gate, teacher, feedback)


def test_a_teacher_that_does_not_repeat_itself_can_still_label(
    scenes, teacher, server, tmp_path, feedback, monkeypatch
):
    risks = cycle(LEVELS)
    monkeypatch.setattr(type(server), "probe", property(lambda _: (audit_json(next(risks)), None)), raising=False)
    gate = calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", teacher, feedback)
    assert gate.fingerprint is None and "does not repeat" in feedback.messages[-1]
    assert (
        label(scenes / "bulk.jsonl", tmp_path / "labels.jsonl", tmp_path / "gate.json", teacher, feedback).records == 15
    )


def test_another_photo_with_the_same_id_does_not_replace_a_label(scenes, teacher, gate, tmp_path, feedback):
    output = tmp_path / "labels.jsonl"
    label(scenes / "bulk.jsonl", output, gate, teacher, feedback)
    before, south = output.read_bytes(), [{"record_id": 60, "image": str(scenes / "0.png")}]
    with pytest.raises(InputError, match=r"another photo, .*60\.png, with the record_id 60"):
        label(write_jsonl(tmp_path / "south.jsonl", south), output, gate, teacher, feedback)
    assert output.read_bytes() == before


def test_a_label_follows_its_record_and_is_asked_again_only_for_new_images(teacher, server, gate, tmp_path, feedback):
    def run(*rows):
        server.images.clear()
        label(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "labels.jsonl", gate, teacher, feedback)
        return read_records(tmp_path / "labels.jsonl")[0], len(server.images)

    noise(0).save(tmp_path / "a.png"), noise(1).save(tmp_path / "side.png")
    first, asked = run({"record_id": 1, "image": "a.png", "between_splits": True, "credit": "LGED"})
    assert (first.may_be_learned_from, first.credit, asked) == (False, "LGED", 1)
    (tmp_path / "a.png").rename(tmp_path / "b.png")
    moved = {"record_id": 1, "image": "b.png", "location": "Market", "split": "Test"}
    second, asked = run(moved)
    assert (second.has_image, second.location, second.split, asked) == (True, "Market", "test", 0)
    assert not run(moved | {"split": None, "between_splits": True})[0].split
    assert run(moved, {"record_id": 2, "image": "side.png", "location": "Market"})[1] == 2
    with pytest.raises(InputError, match="line 1: split"):
        run(moved | {"split": "validation"})


def test_records_that_always_fail_do_not_block_the_rest(teacher, server, gate, tmp_path, feedback):
    """Thirty in a row get no audit. Another is damaged, and is the side view of the last."""
    rows = [{"record_id": i, "image": f"{i}.png", "location": min(i, 58)} for i in range(60)]
    for index in range(60):
        noise(index, (WIDTH + index, 64)).save(tmp_path / f"{index}.png")
    (tmp_path / "58.png").write_bytes(b"damaged")
    server.auditor = lambda image: ("Sorry." if image.width < WIDTH + 30 else audit_json(), None)
    one_at_a_time = replace(teacher, in_flight=1)
    done = label(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "labels.jsonl", gate, one_at_a_time, feedback)
    assert set(map(int, done.failed)) == {*range(30), 58} and done.records == 29


@pytest.mark.parametrize(("correction", "risk"), [(True, "Low"), (False, "Medium")])
def test_medium_with_only_low_hazards_becomes_low(scenes, teacher, server, tmp_path, feedback, correction, risk):
    mild = audit_json("Low").replace('"overall_risk_level": "Low"', '"overall_risk_level": "Medium"')
    server.auditor = lambda image: (mild if truth(image) == "Low" else audit_json(truth(image)), None)
    gate = calibrate(
        scenes / "experts.jsonl",
        tmp_path / "gate.json",
        TeacherOptions(server.url, "student", correction=correction),
        feedback,
    )
    assert [comparison.teacher for comparison in gate.comparisons[:3]] == [risk, "Medium", "High"]


def test_a_corridor_is_labelled_from_four_headings_and_from_above(scenes, teacher, site, google, tmp_path, feedback):
    site.photo(25, image=compass_panorama(60), heading=60)
    google.panoramas = {"A": place(75)}
    pipeline.plan(site.roads, site.output, [site.photos, "streetview"])
    with StandIn() as tiles:
        tiles.reply = lambda request: jpeg(noise(len(request.path), (256, 256)))
        options = TeacherOptions(teacher.server, "student", overhead=f"{tiles.url}/{{z}}/{{y}}/{{x}}")
        calibrate(scenes / "experts.jsonl", tmp_path / "gate.json", options, feedback)
        label(site.output, tmp_path / "labels.jsonl", tmp_path / "gate.json", options, feedback)
    *views, above = images_in(site.server.requests[-1])
    assert np.cos(np.radians([bearing_of(view) for view in views]) - np.radians([90, 180, 270, 0])).min() > 0.999
    assert above.size == (256, 256) and "/19/226122/393216" in [request.path for request in tiles.requests]
    (labelled,) = read_records(tmp_path / "labels.jsonl")
    assert bearing_of(labelled.open_image(1024)) == pytest.approx(90, abs=2) and not google.billed


def test_records_of_one_place_are_shown_together(scenes, teacher, server, gate, tmp_path, feedback):
    rows = [
        {"Record_ID": i, "Image": str(scenes / f"{i}.png"), "Location": "bridge", "lat": f"24,00{i // 2}", "lng": 90}
        for i in range(3)
    ]
    label(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "labels.jsonl", gate, teacher, feedback)
    assert sorted([image.width - WIDTH for image in images_in(r)] for r in server.requests if r.body) == [
        [0, 1],
        [1, 0],
        [2],
    ]


def test_people_check_a_stratified_sample(scenes, teacher, server, gate, tmp_path, feedback):
    labels, sheet = tmp_path / "labels.jsonl", tmp_path / "sheet.csv"
    server.auditor = lambda image: (audit_json("Low" if image.width < WIDTH + 63 else "High"), None)
    label(scenes / "bulk.jsonl", labels, gate, teacher, feedback)
    draw_sample(labels, sheet, size=6)
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert sorted(row["teacher_risk"] for row in rows) == ["High"] * 3 + ["Low"] * 3
    write_sheet(
        sheet,
        ["Record_ID", "Risk", "Hazards right"],
        [[row["record_id"], "high", row["teacher_risk"] == "High"] for row in rows],
    )
    assert read_verdicts(labels, sheet, tmp_path / "checked.jsonl").rows[-1][3] == "0.80"
    first = read_records(tmp_path / "checked.jsonl")[0]
    assert (first.overall_risk_level, first.tasks_available, first.checked["teacher_risk"]) == ("High", ["risk"], "Low")
    assert read_verdicts(tmp_path / "checked.jsonl", sheet, None).rows[-1][3] == "0.80"
    write_sheet(sheet, ["record_id", "risk"], [[rows[0]["record_id"], risk] for risk in ("Low", "High")])
    with pytest.raises(InputError, match="row 3 disagrees"):
        read_verdicts(labels, sheet, None)


def test_a_gate_on_one_location_still_has_an_interval(scenes, teacher, server, tmp_path, feedback):
    experts = [
        own.model_copy(update={"location": "Market", "split": "train"})
        for own in read_records(scenes / "experts.jsonl")
    ]
    write_records(tmp_path / "one.jsonl", experts)
    server.auditor = lambda image: (audit_json(truth(image) if image.width % 7 else "High"), None)
    kappa = calibrate(tmp_path / "one.jsonl", tmp_path / "gate.json", teacher, feedback).kappa
    assert kappa.low < kappa.value - 0.05 and kappa.value < kappa.high


def test_reviews_become_records_without_street_view(site, google, tmp_path, feedback):
    site.photo(25), site.photo(75), site.photo(125)
    google.panoramas = {"A": place(175)}
    site.audit([site.photos, "streetview"])
    first, second, _, street, *_ = site.column("frames", "frame_id")
    pipeline.review(site.output, first, "Low")
    pipeline.review(site.output, second, "High", {"drainage": "Medium"})
    pipeline.review(site.output, street, "High")
    records_from_reviews([site.output, site.output], tmp_path / "out" / "records.jsonl", feedback)
    one, other = read_records(tmp_path / "out" / "records.jsonl")
    assert (one.overall_risk_level, one.tasks_available, one.hazards, one.recommendation) == (
        "Low",
        ["risk"],
        None,
        None,
    )
    assert [(h.category, h.severity, h.observation) for h in other.hazards] == [
        ("road_markings", "High", None),
        ("drainage", "Medium", None),
    ]
    earlier = one.model_copy(update={"split": "val"})
    assert [record.split for record in assign_splits(split_like([other], [earlier]), (1, 0, 0))] == ["val"]
    assert one.location == other.location and one.has_image and "1 Street View" in feedback.messages[0]


@pytest.mark.parametrize("status", [403, 418])
def test_a_key_that_a_tile_servers_error_page_repeats_reaches_no_message_and_no_gate(scenes, teacher, tmp_path, status):
    def refuse_some(request):
        is_refused = status == 403 or len(tiles.requests) == 9
        return Reply(f"No tile at {request.path} for hunter22".encode(), status) if is_refused else tile

    tile, served = jpeg(noise(1, (256, 256))), ["--server", teacher.server, "--model", "student"]
    with StandIn() as tiles:
        tiles.reply = refuse_some
        variables = os.environ | {"EGARSA_OVERHEAD_URL": f"{tiles.url}/{{z}}/{{x}}/{{y}}?apiKey=hunter22"}
        done = egarsa(
            "teacher", "calibrate", scenes / "experts.jsonl", "-o", tmp_path / "gate.json", *served, env=variables
        )
    written = [path.read_text("utf-8") for path in tmp_path.iterdir()]
    assert (
        tiles.requests
        and (status == 403 or written)
        and "hunter22" not in "".join([done.stdout, done.stderr, *written])
    )

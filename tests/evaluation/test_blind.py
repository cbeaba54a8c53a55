"""The blind review's page, in a real browser."""

import json

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from egarsa.errors import InputError
from egarsa.evaluation.blind.page import build_page
from egarsa.evaluation.blind.scores import QUESTIONS, score_tables
from tests.support.samples import Recorder, audit_json, noise, record, write_jsonl

ATTACK = "</script><img src=x onerror=\"document.title='run'\">"


def make(folder, count, feedback=None, change=lambda row: row):
    """The tuned model says High, in indented JSON. The other says Low, inside a code fence."""
    for index in range(count):
        noise(index, (640, 480)).save(folder / f"{index}.png")
    texts = {
        "tuned-model": audit_json("High", indent=2),
        "other-model": f"```json\n{audit_json('Low', advice=ATTACK)}\n```",
    }
    files = [
        write_jsonl(
            folder / f"{name}.jsonl",
            [change(json.loads(text.strip("`json")) | {"record_id": i, "text": text}) for i in range(count)],
        )
        for name, text in texts.items()
    ]
    records = write_jsonl(folder / "records.jsonl", [record(i, location=f"site {i // 5}") for i in range(count)])
    return build_page(records, files, folder / "page.html", folder / "key.json", "test", 80, 0, feedback or Recorder())


def audits_in(folder):
    source = (folder / "page.html").read_text()
    return json.loads(source.partition('type="application/json">')[2].partition("</script>")[0])["audits"]


def test_an_expert_scores_stops_and_continues(tmp_path, browser):
    def find(selector):
        return browser.find_element("css selector", selector)

    def score(count):
        for _ in range(count):
            good = find("#risk").text == "High"
            assert good or find("#advice").text == ATTACK
            for question in QUESTIONS:
                find(f"[name={question}][value='{int(good) if question == 'risk' else 5 if good else 2}']").click()
            find("#next").click()

    make(tmp_path, 2)
    browser.get((tmp_path / "page.html").as_uri())
    score(3)
    browser.refresh()
    assert (
        find("#progress").text.startswith("Audit 4 of 4; 3 scored")
        and find("#photo").get_property("naturalWidth") == 640
    )
    find("#save").click()
    WebDriverWait(browser, 20).until(lambda _: (tmp_path / "scores.json").exists())
    saved = (tmp_path / "scores.json").rename(tmp_path / "earlier.json")
    assert "1 of 2 photos" in score_tables(saved, tmp_path / "key.json")[0].note

    browser.execute_script("localStorage.clear()")
    browser.refresh()
    find("#file").send_keys(str(saved))
    WebDriverWait(browser, 20).until(lambda _: "3 scored" in find("#progress").text)
    score(1)
    find("#save").click()
    WebDriverWait(browser, 20).until(lambda _: (tmp_path / "scores.json").exists())
    means, differences = score_tables(tmp_path / "scores.json", tmp_path / "key.json")
    assert [(row[0], row[1][:5], row[-1][:5]) for row in means.rows] == [
        ("tuned-model", "5.000", "1.000"),
        ("other-model", "2.000", "0.000"),
    ]
    assert differences.rows[0][1] == "-3.000" and browser.title != "run"


def test_the_source_does_not_tell_who_wrote_what(tmp_path):
    key = make(tmp_path, 40)
    source = (tmp_path / "page.html").read_text()
    audits = audits_in(tmp_path)
    assert (
        not any(mark in source for mark in ("-model", "```", "record_id"))
        and len({tuple(audit) for audit in audits}) == 1
    )
    assert {key.audits[audit["id"]].model for audit in audits[::2]} == set(key.models)
    (tmp_path / "scores.json").write_text('{"review": "another", "scores": {}}')
    with pytest.raises(InputError, match="another review"):
        score_tables(tmp_path / "scores.json", tmp_path / "key.json")


def test_failed_requests_are_left_out_and_fields_stand_in_for_the_text(tmp_path, feedback):
    def from_elsewhere(row):
        return row | {"text": None} if row["record_id"] else {"record_id": 0, "fault": "HTTP 503"}

    key = make(tmp_path, 3, feedback, from_elsewhere)
    assert {entry.record_id for entry in key.audits.values()} == {"1", "2"} and "1 of the 3" in feedback.messages[0]
    assert all(audit["scene"] and audit["advice"] and audit["hazards"][0][3] for audit in audits_in(tmp_path))


def test_intervals_resample_whole_locations_and_a_key_without_them_says_so(tmp_path):
    """The five photos of a location have the same scores, so six locations say no more than six photos would."""
    key, gains = make(tmp_path, 30), [2, 2, 2, 1, -1, -2]
    scores = {
        name: dict.fromkeys(QUESTIONS, 3 + gains[int(entry.record_id) // 5] * (entry.model == "other-model"))
        | {"risk": 1}
        for name, entry in key.audits.items()
    }
    (tmp_path / "scores.json").write_text(json.dumps({"review": key.review, "scores": scores}))
    means, differences = score_tables(tmp_path / "scores.json", tmp_path / "key.json")
    assert differences.rows[0][1] == "0.667 [-0.667, 1.833]" and "whole locations" in means.note
    (tmp_path / "key.json").write_text(key.model_dump_json(exclude={"audits": {"__all__": {"location"}}}))
    means, differences = score_tables(tmp_path / "scores.json", tmp_path / "key.json")
    assert differences.rows[0][1].startswith("0.667 [0.") and "too narrow" in means.note

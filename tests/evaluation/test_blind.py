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


class Expert:
    """Scores the page in a browser. The High audits get the best marks, and the others poor ones."""

    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def progress(self):
        """The page is empty until the browser has read the kept scores."""
        return WebDriverWait(self.browser, 20, 0.02).until(lambda _: self.find("#progress").text)

    def open(self):
        self.browser.get((self.folder / "page.html").as_uri())
        return self.progress()

    def reload(self):
        self.browser.refresh()
        return self.progress()

    def wait_for(self, words):
        WebDriverWait(self.browser, 20, 0.02).until(lambda _: words in self.progress())

    def score(self, count):
        for _ in range(count):
            good = self.find("#risk").text == "High"
            assert good or self.find("#advice").text == ATTACK
            for question in QUESTIONS:
                mark = int(good) if question == "risk" else 5 if good else 2
                self.find(f"[name={question}][value='{mark}']").click()
            self.find("#next").click()

    def save(self, name):
        self.find("#save").click()
        WebDriverWait(self.browser, 20).until(lambda _: (self.folder / "scores.json").exists())
        return (self.folder / "scores.json").rename(self.folder / name)


def test_an_expert_scores_stops_and_continues(tmp_path, browser):
    key, expert = make(tmp_path, 2), Expert(browser, tmp_path)
    expert.open()
    expert.score(3)
    expert.wait_for("3 scored")
    assert expert.reload().startswith("Audit 4 of 4; 3 scored")
    saved = expert.save("earlier.json")
    assert expert.find("#photo").get_property("naturalWidth") == 640
    assert "1 of 2 photos" in score_tables(saved, tmp_path / "key.json")[0].note

    browser.execute_script("indexedDB.deleteDatabase(arguments[0])", f"egarsa-review-{key.review}")
    assert expert.reload().startswith("Audit 1 of 4; 0 scored")
    expert.find("#file").send_keys(str(saved))
    expert.wait_for("3 scored")
    assert expert.reload().startswith("Audit 4 of 4; 3 scored")
    expert.score(1)
    means, differences = score_tables(expert.save("all.json"), tmp_path / "key.json")
    assert [(row[0], row[1][:5], row[-1][:5]) for row in means.rows] == [
        ("tuned-model", "5.000", "1.000"),
        ("other-model", "2.000", "0.000"),
    ]
    assert differences.rows[0][1] == "-3.000" and browser.title != "run"


def test_two_tabs_lose_none_of_each_other_s_scores(tmp_path, browser):
    make(tmp_path, 2)
    expert, first = Expert(browser, tmp_path), browser.current_window_handle
    expert.open()
    browser.switch_to.new_window("tab")
    expert.open()
    expert.score(2)
    expert.wait_for("2 scored")
    browser.switch_to.window(first)
    expert.find("#next").click()
    expert.find("#next").click()
    expert.score(1)
    assert len(json.loads(expert.save("both.json").read_bytes())["scores"]) == 3
    assert expert.reload().startswith("Audit 4 of 4; 3 scored")


def test_a_browser_that_keeps_nothing_says_so_at_once_and_still_saves(tmp_path, browser):
    make(tmp_path, 1)
    refusal = "indexedDB.open = () => { throw new DOMException('', 'SecurityError'); }"
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": refusal})
    expert = Expert(browser, tmp_path)
    assert expert.open().endswith("Save before you close this page.")
    assert "does not keep your scores" in expert.find("#message").text
    expert.score(2)
    assert len(json.loads(expert.save("all.json").read_bytes())["scores"]) == 2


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

import csv
import json

import openpyxl
import pytest

from egarsa.audit.vocabulary import Category
from egarsa.dataset.experts.building import build_records, write_alignment
from egarsa.dataset.experts.classifiers import by_language_model
from egarsa.dataset.experts.mapping import Mapped, map_findings, mapping_tables, read_mapping
from egarsa.dataset.records import read_records
from egarsa.errors import InputError, Stopped
from egarsa.io.spreadsheets import write_sheet
from egarsa.model.served.client import ChatServer
from tests.support.samples import noise, record, write_jsonl
from tests.support.servers import Reply

FADED, PONDING, FORMULA = "The centre line paint has faded away", "Rain water ponds on the road", "=General neglect"
REPORTS = [
    ["Field audit, Bogura"],
    [],
    ["Location", "Photos", "Finding", "Risk", "Severity", "Recommendation", "Lat", "Lng"],
    ["Bridge 7", "a.jpg", FADED, "high", "", "", "24,5", "89,25"],
    ["Market", "b.jpg; C.JPG", PONDING, "Medium", "Medium", "Clear the drain."],
    ["", "", FORMULA],
]


@pytest.fixture
def reports(tmp_path):
    for seed, name in enumerate("abc"):
        noise(seed).save(tmp_path / f"{name}.jpg")
    book = openpyxl.Workbook()
    for row in REPORTS:
        book.active.append(row)
    book.active["C6"].data_type = "s"
    book.save(tmp_path / "reports.xlsx")
    return tmp_path / "reports.xlsx"


def fill_in(path, column, value_of):
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [list(rows[0]), *((row | {column: value_of(row)}).values() for row in rows)]
        )
    return rows


def test_a_finding_that_the_language_model_does_not_read_is_left_to_a_person(server, feedback):
    def reply(request):
        return Reply({"error": "Refused"}, 400) if "refused" in str(request.body) else answer(request)

    answer, server.reply = server.reply, reply
    server.auditor = lambda prompt: ('{"first": "drainage", "second": null}' if "pond" in prompt else "Hm.", None)
    chat = ChatServer(server.url, "student", None, feedback)
    assert by_language_model(["pond", "refused", "other"], chat, feedback) == [["drainage"], [], []]
    assert "did not read 2 finding(s)" in feedback.messages[-1]
    with pytest.raises(Stopped, match=r"read no finding.*'refused'"):
        by_language_model(["refused"], chat, feedback)


@pytest.mark.parametrize(("name", "cause"), [("m.xlsx", "must end in .csv"), ("m.csv", "row 3.*Signage")])
def test_mapping_fails_before_anything_is_paid_for(tmp_path, server, feedback, name, cause):
    (tmp_path / "r.csv").write_text("Findings,,,,\nlocation,photo,finding,risk,category\nA,a.jpg,x,High,Signage\n")
    with pytest.raises(InputError, match=cause):
        map_findings(tmp_path / "r.csv", tmp_path / name, server.url, "student", feedback)
    assert not server.requests


def test_from_reports_to_records_with_the_real_entailment_model(reports, server, feedback, tmp_path):
    def language_model(prompt):
        first = "road_markings" if FADED in prompt else "skid_resistance" if PONDING in prompt else None
        return json.dumps({"first": first, "second": "drainage"}), None

    server.auditor = language_model
    mapping, alignment, output = (tmp_path / name for name in ("mapping.csv", "alignment.csv", "out/records.jsonl"))
    mapped = map_findings(reports, mapping, server.url, "student", feedback)
    assert [row.nli[0] for row in mapped[:2]] == ["road_markings", "drainage"]
    rows = fill_in(mapping, "decision", lambda row: {PONDING: "Drainage", FADED: ""}.get(row["finding"], "ambiguous"))
    assert [(row["finding"], row["to_do"]) for row in rows] == [
        (PONDING, "decide"),
        (f"'{FORMULA}", "decide"),
        (FADED, "check"),
    ]
    assert [row.category for row in read_mapping(mapping)] == ["drainage", None, "road_markings"]

    assert write_alignment(reports, alignment) == 4
    with pytest.raises(InputError, match="which findings of Market"):
        build_records(reports, output, mapping, alignment)
    fill_in(alignment, "visible", lambda row: "No" if (row["photo"], row["finding"]) == ("C.JPG", PONDING) else "Yes")
    built = build_records(reports, output, mapping, alignment)
    gold, silver = read_records(output)
    assert (built.held_out, built.bare_photos) == ([FORMULA], 1) and gold.has_image
    assert (gold.source, gold.tasks_available, gold.hazards[0].category, gold.latitude) == (
        "expert_gold",
        ["hazard", "risk"],
        "road_markings",
        24.5,
    )
    assert (silver.source, silver.location, silver.recommendation, len(silver.hazards)) == (
        "expert_silver",
        "Market",
        "Clear the drain.",
        1,
    )


def test_one_photo_with_several_findings_is_aligned(reports, tmp_path):
    write_sheet(
        tmp_path / "r.csv", ["location", "photo", "finding", "risk"], [["A", "a.jpg", "x", "High"], ["", "", "y", ""]]
    )
    assert write_alignment(tmp_path / "r.csv", tmp_path / "alignment.csv") == 2


def build(folder, rows, **sheets):
    write_sheet(folder / "r.csv", ["location", "photo", "finding", "risk", "category", "severity", "lat", "lon"], rows)
    build_records(folder / "r.csv", folder / "records.jsonl", sheets.get("mapping"), sheets.get("alignment"))
    return read_records(folder / "records.jsonl")


def test_a_photo_that_is_merged_over_two_findings_is_no_caption(reports, tmp_path):
    rows = [["A", "a.jpg", "x", "High"], ["", "", "y", ""], ["a", "b.jpg; c.jpg; B.JPG", "z", ""]]
    write_sheet(tmp_path / "r.csv", ["location", "photo", "finding", "risk"], rows)
    assert write_alignment(tmp_path / "r.csv", tmp_path / "alignment.csv") == 3 * 3


def test_each_photo_has_the_position_of_its_own_row(reports, tmp_path):
    places = {"a": ("24.5° N", "89.25"), "b": ("24,51", "89.25"), "c": ("0", "0")}
    records = build(tmp_path, [["A", f"{n}.jpg", n, "Low", "drainage", "", *at] for n, at in places.items()])
    assert [record.latitude for record in records] == [24.5, 24.51, 24.5]


def test_joined_copies_of_a_sheet_keep_every_decision_and_refuse_a_conflict(reports, tmp_path):
    mapping, alignment = tmp_path / "mapping.csv", tmp_path / "alignment.csv"
    rows, header = [["A", "a.jpg; b.jpg", "x", "Low"]], ["finding", "decision", "llm", "nli"]
    marks = [["A", "a.jpg", "x", "yes"], ["A", "b.jpg", "x", "no"], ["A", "a.jpg", "x", ""]]
    write_sheet(
        mapping, header, [["x", decision, "skid_resistance", "skid_resistance"] for decision in ("drainage", "")]
    )
    write_sheet(alignment, ["location", "photo", "finding", "visible"], marks)
    (built,) = build(tmp_path, rows, mapping=mapping, alignment=alignment)
    assert (built.image, built.hazards[0].category, len(read_mapping(mapping))) == ("a.jpg", "drainage", 1)
    (tmp_path / "records.jsonl").unlink()
    write_sheet(alignment, ["location", "photo", "finding", "visible"], [*marks, ["A", "a.jpg", "x", "no"]])
    with pytest.raises(InputError, match="row 5 disagrees"):
        build(tmp_path, rows, mapping=mapping, alignment=alignment)
    write_sheet(mapping, header, [["x", decision, "", ""] for decision in ("drainage", "ambiguous")])
    with pytest.raises(InputError, match="row 3 decides ambiguous"):
        read_mapping(mapping)


def test_two_findings_that_differ_only_in_severity_cannot_be_aligned(reports, tmp_path):
    with pytest.raises(InputError, match="Word them apart"):
        build(tmp_path, [["A", "a.jpg; b.jpg", "Ponding", "High", "drainage", level] for level in ("Low", "High")])


def test_agreement_figures_worked_out_separately():
    a, b, c, *_ = Category
    mapped = [
        Mapped("blind bend", [a, b], [a, b], a),
        Mapped("path", [b, a], [b, c], b),
        Mapped("x", [a, c], [b, a]),
        Mapped("blind wall", [c, a], [a, b], a),
    ]
    agreement, terms = mapping_tables(mapped)
    assert [value for _, value in agreement.rows] == [
        "4",
        "4",
        "0.500",
        "0.750",
        "0.200",
        "0.500",
        "1",
        "1",
        "2",
        "1.000",
    ]
    assert terms.rows[0] == ["Vision obstruction", "2", "blind (2), bend (1), wall (1)"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["A", "a.jpg", "x", "Low"], "one risk"),
        (["a", "a.jpg", "x", "Low"], "one risk"),
        (["B", "C.JPG", "x", "Low"], "c.jpg under A and B"),
        (["B", "z.jpg", "x", "Low"], "no photo z.jpg"),
        (["B", "b.jpg", "x", "Severe"], "row 3"),
        (["B", "b.jpg", "x", ""], "no risk for B"),
        (["B", "b.jpg", "x", "Low"], "no category"),
    ],
)
def test_bad_reports_name_the_cause(reports, tmp_path, row, cause):
    write_sheet(tmp_path / "r.csv", ["location", "photo", "finding", "risk"], [["A", "c.jpg", "y", "High"], row])
    with pytest.raises(InputError, match=cause):
        build_records(tmp_path / "r.csv", tmp_path / "records.jsonl", None, None)


def test_records_as_people_save_them(tmp_path):
    (tmp_path / "ছবি").mkdir()
    noise(0).save(tmp_path / "ছবি" / "a.png")
    clean = record("007", image="ছবি/a.png", latitude=24.5, longitude=90.25)
    messy = {key.upper(): value for key, value in clean.items() if "itude" not in key}
    messy |= {
        "IMAGE": "ছবি\\A.PNG",
        "Lat": "24,5",
        "lng": "90,25",
        "SPLIT": "Test",
        "TASKS_AVAILABLE": "Hazard, Risk, Recommendation",
    }
    (tmp_path / "messy.jsonl").write_text(f"\ufeffRecords of 2026\r\n\r\n{json.dumps(messy)}\r\n", "utf-8")
    with (tmp_path / "messy.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["Records"], [], messy, [""] * 3, (messy | {"HAZARDS": json.dumps(clean["hazards"])}).values()]
        )
    (wanted,) = read_records(write_jsonl(tmp_path / "clean.jsonl", [clean]))
    for name in ("messy.jsonl", "messy.csv"):
        (found,) = read_records(tmp_path / name)
        assert (
            found.model_dump(exclude={"image"}) == wanted.model_dump(exclude={"image"})
            and found.image_path == wanted.image_path
        )

"""Tables as people really save them."""

from contextlib import nullcontext
from datetime import date

import openpyxl
import pytest

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction
from egarsa.imagery.local.photo_table import read_table
from egarsa.io import spreadsheets
from egarsa.io.cells import refuse_doubtful_numbers
from tests.support.samples import Recorder, write_roads
from tests.support.site import egarsa


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "File,X,Y,Heading (deg),Date taken,Author,Weather\na.JPG,-90.5,24.25,E,14/03/2026,José,dry\n"
        "b.jpg,n/a,n/a,-1,01/02/2026,,\n",
        "file,lon,lat,heading,date,credit,Weather\na.jpg,-9.05E+01,24.25,90,14-Mar-2026,José\u00a0,dry\n",
        "photo;lon;lat;bearing;date;credit;Weather\na.jpg;90,5° W;24,25°;90.0°;3/14/2026 1:05 PM;José;dry\n",
        "SourceFile\tGPSLongitude\tGPSLatitude\tGPSImgDirection\tDateTimeOriginal\tcredit\tWeather\n"
        "a.jpg\t90 deg 30' 0.00\" W\t24 deg 15' 0.00\" N\t90\t"
        "2026:03:14 10:00:00\tJosé\tdry\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "t.csv").write_text(text, encoding)
    feedback = Recorder()
    (photo,) = read_table(tmp_path / "t.csv", None, feedback)
    assert (photo.longitude, photo.latitude, photo.heading, photo.captured, photo.credit) == (
        -90.5,
        24.25,
        90,
        "2026-03-14",
        "José",
    )
    assert "Weather not" in " ".join(feedback.messages)


def test_a_workbooks_dates_have_no_time_and_its_empty_rows_do_not_count(tmp_path):
    (tmp_path / "a.jpg").touch()
    book = openpyxl.Workbook()
    book.active.append(["file", "lat", "lon", "date", "heading"])
    book.active.append(["a.jpg", 24, 90, date(2026, 3, 14), -1])
    book.active["Z1048576"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    (photo,) = read_table(tmp_path / "t.xlsx", None, Recorder())
    assert (photo.captured, photo.taken, photo.heading) == ("2026-03-14", None, None)


def test_a_weight_with_a_thousands_mark_and_a_line_that_doubles_back(site):
    write_roads(site.roads, [(0, 0), (300, 0), (100, 0)], properties=[{"aadt": "1,200"}])
    site.rate(*[0.9] * 6)
    site.audit()
    pipeline.rank(site.output, weight_field="aadt")
    assert site.column("stretches", "weight") == [1200] and site.column("segments", "risk") == ["High"] * 3


def test_a_predictions_keys_in_any_case():
    assert Prediction(record_id="1", hazards=[{"Category": "drainage"}]).categories == {"drainage"}


@pytest.mark.parametrize(("code_page", "note"), [("cp874", "ไหล่ทางชำรุด"), ("cp1251", "Ямы"), ("cp1250", "Łódź")])
def test_a_table_in_the_computers_code_page_is_read_and_another_is_named(tmp_path, monkeypatch, code_page, note):
    (path := tmp_path / "t.csv").write_text(f"site,note\n1,{note}\n", code_page)
    spreadsheets.read_sheet(path, {"site": ["site"], "note": ["note"]}, ["note"], elsewhere := Recorder())
    assert "is read as cp1252" in elsewhere.messages[0] and "save it as CSV UTF-8" in elsewhere.messages[0]
    monkeypatch.setattr(spreadsheets, "CODE_PAGE", code_page)
    assert spreadsheets.read_sheet(path, {"note": ["note"]}, ["note"]) == {2: {"note": note}}


@pytest.mark.parametrize(
    ("cells", "is_doubtful"),
    [(["1.200", "950"], True), (["1.200", "2,5"], True), (["1.125", "0.5"], False), (["0.125", "1200.125"], False)],
)
def test_a_point_before_three_digits_is_judged_by_its_column(cells, is_doubtful):
    with pytest.raises(ValueError, match=r"write 1200 or 1\.2000") if is_doubtful else nullcontext():
        refuse_doubtful_numbers(cells)


def test_no_amount_is_guessed_in_a_weight_a_context_or_a_budget(site):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"aadt": "1.200"}])
    site.rate(0.9, 0.9)
    site.audit()
    (site.folder / "counts.csv").write_text("lat;lon;traffic\n24;90,001;1.200\n")
    with pytest.raises(InputError, match="two amounts"):
        pipeline.rank(site.output, weight_field="aadt")
    for command in (
        ["context", site.output, site.folder / "counts.csv", "--as=traffic"],
        ["works", site.output, "--budget=5.000", "-o", site.folder / "works.csv"],
    ):
        assert "two amounts" in egarsa(*command).stderr


def test_a_context_skips_a_row_with_no_place_or_value_and_keeps_its_numbers(site):
    site.rate(0.9, 0.9)
    site.audit()
    (site.folder / "counts.csv").write_text("Y,X,traffic\n24° N,90.001° E,1200\nn/a,n/a,5\n24,90.002,#N/A\n", "utf-8")
    pipeline.context(site.output, site.folder / "counts.csv", "traffic", feedback=site.feedback)
    assert site.column("segments", "traffic") == [1200] * 3 and "Skipped 2" in site.feedback.messages[-1]


def test_none_is_a_value_in_a_context_of_words(site):
    site.rate(0.9, 0.9)
    site.audit()
    (site.folder / "barriers.csv").write_text("lat,lon,barrier\n24,90.0005,none\n24,90.0025,steel\n", "utf-8")
    pipeline.context(site.output, site.folder / "barriers.csv", "barrier")
    assert site.column("segments", "barrier")[::2] == ["none", "steel"]


def test_a_hidden_worksheet_is_not_read_and_two_filled_ones_are_refused(tmp_path):
    def read():
        book.save(tmp_path / "crashes.xlsx")
        return list(spreadsheets.read_sheet(tmp_path / "crashes.xlsx", {"killed": ["killed"]}, ["killed"]).values())

    book = openpyxl.Workbook()
    for name, counts in {"Draft": [9], "Template": [], "2025": [1], "2026": [2]}.items():
        sheet = book.create_sheet(name)
        for cell in ("Killed", *counts):
            sheet.append([cell])
    book["Draft"].sheet_state = "hidden"
    with pytest.raises(InputError, match="several worksheets: 2025, 2026"):
        read()
    book["2025"].sheet_state = "hidden"
    assert read() == [{"killed": "2"}]


@pytest.mark.parametrize("later", ["Puddle", '"Puddle, wide"'])
def test_a_quote_that_is_not_closed_does_not_swallow_rows(tmp_path, later):
    def read(note):
        (tmp_path / "t.csv").write_text(f'site,note\nA,"Two\nlines" \nB,{note}\nC,{later}\n')
        return spreadsheets.read_sheet(tmp_path / "t.csv", {"note": ["note"]}, ["note"])

    with pytest.raises(InputError, match="row 3 opens a quote"):
        read('"Deep pond')
    assert [read(note)[3]["note"] for note in ('"Deep" pond', '6" deep')] == ["Deep pond", '6" deep']

"""Work that must not grow faster than its input. It is counted in calls and bytes, and never timed."""

import cProfile
import pstats
import tracemalloc

import numpy as np
import openpyxl

from district.results_file import simulate
from egarsa.evaluation.bootstrap import estimate
from egarsa.imagery.local.photo_table import read_table
from egarsa.io.spreadsheets import read_sheet
from egarsa.results.derived.refresh import refresh
from egarsa.results.opening import writing
from egarsa.results.store.schema import FrameRow
from tests.support.samples import Recorder


def calls_of(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


def peak_bytes_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_answer_costs_the_same_on_a_road_ten_times_as_long(tmp_path, monkeypatch):
    def steps_of_the_database(km):
        monkeypatch.setattr("district.results_file.road_lengths", lambda *_, **__: np.array([10 * km]))
        simulate(tmp_path / f"{km}.gpkg", km=km, gaps=0)
        with writing(tmp_path / f"{km}.gpkg", Recorder()) as file, file.transaction():
            frame_ids, steps = file.column(FrameRow, "frame_id"), []
            assert len(frame_ids) == 20 * km and len(set(file.column(FrameRow, "road"))) == 1
            file.package.db.set_progress_handler(lambda: steps.append(1), 1)
            refresh(file, frame_ids[:1], ranking=False)
            return len(steps)

    assert steps_of_the_database(50) < 1.2 * steps_of_the_database(5)


def test_a_table_that_spells_its_files_in_another_case_takes_linear_work(tmp_path):
    def calls(rows):
        (folder := tmp_path / str(rows)).mkdir()
        for number in range(rows):
            (folder / f"{number}.jpg").touch()
        (folder / "t.csv").write_text("file,lat,lon\n" + "".join(f"{n}.JPG,24,90.{n:05}\n" for n in range(rows)))
        found = []
        count = calls_of(lambda: found.extend(read_table(folder / "t.csv", None, Recorder())))
        assert len(found) == rows
        return count

    calls(1)
    assert calls(800) < 4.5 * calls(200)


def test_a_formatted_cell_in_a_workbooks_last_row_takes_no_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["file"]), book.active.append(["a.jpg"])
    book.active["Z1048576"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert peak_bytes_of(lambda: read_sheet(tmp_path / "t.xlsx", {"file": ["file"]}, ["file"])) < 5e6


def test_the_intervals_of_200_000_records_take_bounded_memory():
    """A weight for each record in each resample would take 3.2 GB."""
    cells = np.column_stack([np.random.default_rng(0).random(200_000), np.ones(200_000)]).round(4)
    assert peak_bytes_of(lambda: estimate(lambda sums: {"mean": sums[..., 0] / sums[..., 1]}, cells)) < 2e8

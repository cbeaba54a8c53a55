"""Works, against cases that are worked out in the comments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egarsa import pipeline
from egarsa.planning.estimate import Segments
from egarsa.planning.treatments import JUNCTION, Rate, Unit, list_works
from tests.support.samples import audit_json, write_roads
from tests.support.site import egarsa
from tests.support.surveys import RATES, with_sections_and_rates


@pytest.fixture
def audited(site):
    return with_sections_and_rates(site)


def test_quantities_follow_the_length_with_the_hazard_and_a_junction_counts_once(audited):
    listed = pipeline.works(audited.output, audited.folder / "works.csv", audited.folder / "rates.csv")
    assert [(row["rank"], row["treatment"], row["quantity"], row["cost"]) for row in listed.table.rows] == [
        (1, "Drains", 0.2, 2400),
        (1, "Junction", 1, 500),
        (2, "Drains", 0.1, 1200),
        (2, "Barrier", 0.1, None),
    ]
    assert listed.missing_rates == ["Barrier"] and listed.table.rows[-1]["site_cost"] is None


@pytest.mark.parametrize(
    ("budget", "funded"), [(2899, ["first missed", "no"]), (2900, ["yes", "first missed"]), (9000, ["yes", "unknown"])]
)
def test_a_budget_funds_sites_in_order_and_a_missing_rate_is_never_free(audited, budget, funded):
    pipeline.works(audited.output, rates=audited.folder / "rates.csv")
    audited.audit(road_field="code")
    assert [row["funded"] for row in pipeline.works(audited.output, budget=budget).table.rows[::2]] == funded


@pytest.mark.parametrize(
    ("other", "camera", "heading"),
    [
        ([(150, -150), (150, 150)], (150, 25), 0),
        ([(300, 12), (0, 12)], (175, 12), 270),
        ([(210, -230), (210, 200)], (210, -55), 0),
    ],
)
def test_a_junction_of_two_roads_is_paid_for_once_and_not_again_when_it_is_treated(site, other, camera, heading):
    write_roads(site.roads, [(0, 0), (300, 0)], other)
    site.server.auditor = lambda image: (audit_json("High", ["intersection", "road_markings"]), None)
    site.photo(125, heading=90)
    site.photo(*camera, heading=heading)
    site.audit()
    (site.folder / "rates.csv").write_text(RATES + "road_markings;Paint;km;1\nspeed_management;Junction;site;500\n")

    def junctions():
        rows = pipeline.works(site.output, rates=site.folder / "rates.csv").table.rows
        return [row["site_id"] for row in rows if row["treatment"] == "Junction"]

    assert len(site.rows("stretches")) == 2
    (site_id,) = junctions()
    (other_id,) = set(site.column("stretches", "site_id")) - {site_id}
    pipeline.review_site(site.output, other_id, "treated")
    assert not junctions() and "1 work(s) at places that an open site shares" in str(pipeline.works(site.output))


def test_junctions_that_are_only_near_each_other_are_each_paid_for(site):
    write_roads(site.roads, [(0, 0), (400, 0)], [(240, 0), (240, 200)])
    site.server.auditor = lambda image: (audit_json("High", ["intersection"]), None)
    site.photo(110, heading=90)
    site.photo(240, 40, heading=180)
    site.audit()
    (site.folder / "rates.csv").write_text(RATES)
    assert pipeline.works(site.output, rates=site.folder / "rates.csv").priced_total == 1000


@given(st.permutations(range(4)), st.sampled_from([2, 3]))
def test_each_side_road_is_one_junction_in_any_order_of_rank(ranks, main_segments):
    """The main road has the first segments. One side road meets its first, and two meet each other at its last."""
    route, first = np.array([0] * main_segments + [1, 2, 3]), main_segments
    from_m = np.append(100.0 * np.arange(first), [0, 0, 0])
    pairs = [(0, first), (first - 1, first + 1), (first - 1, first + 2), (first + 1, first + 2)]
    meeting = {i: [a + b - i for a, b in pairs if i in (a, b)] for i in range(len(route))}
    segments, severities = Segments(route, from_m, from_m + 100, np.ones(len(route))), np.ones((len(route), 12), int)
    rates = [Rate(JUNCTION, "Junction", Unit.SITE, 1)]
    assert sum(work.quantity for work in list_works(segments, severities, np.array(ranks)[route], rates, meeting)) == 2


def test_rates_in_millions_keep_their_decimals_and_what_is_not_costed_is_named(audited):
    (audited.folder / "rates.csv").write_text("hazard,treatment,unit,rate\ndrainage,Drains,km,0.04\n")
    pipeline.review_site(audited.output, "R1:1:1200", "confirmed")
    listed = pipeline.works(audited.output, rates=audited.folder / "rates.csv", budget=0.01)
    assert [row["cost"] for row in listed.table.rows] == [0.008, 0.004]
    assert "The budget of 0.01 funds 1 site(s), for 0.008." in str(listed)
    assert "1 of all 2 site(s) with works end at road that is not assessed" in str(listed)
    assert "1 confirmed site(s)" in listed.table.about["Not costed"]


def test_a_hazard_with_no_row_in_the_rates_is_named(audited):
    short = audited.folder / "short.csv"
    short.write_text(RATES.partition("embankment")[0])
    listed = pipeline.works(audited.output, rates=short, budget=9000)
    assert listed.left_out == ["road_markings", "embankment_safety"] and "; Embankment safety." in str(listed)
    assert "Embankment safety" in listed.table.about["Left out"]
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[1], "treated")
    assert pipeline.works(audited.output).left_out == ["road_markings"]


def test_the_shipped_sheet_has_no_prices(audited):
    assert egarsa("rates", "-o", audited.folder / "blank.csv").returncode == 0
    rows = pipeline.works(audited.output, rates=audited.folder / "blank.csv").table.rows
    assert len(rows) > 4 and {row["cost"] for row in rows} == {None}

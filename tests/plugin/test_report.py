"""The report and the exports, through `qgis_process`, read back by other readers."""

import random
import zipfile
from pathlib import Path

import pypdfium2
import pytest

from egarsa import pipeline
from tests.plugin.test_algorithm import in_qgis
from tests.support.samples import audit_json, place, write_roads
from tests.support.site import egarsa

NAME = "<b>x</b> [% 1+1 %] $CURRENT_DATE"
BANGLA = "ঢাকা–চট্টগ্রাম মহাসড়ক"


def report(qgis, site, **parameters):
    path = site.folder / "প্রতিবেদন 1.pdf"
    done = qgis.algorithm("report", {"INPUT": site.output, "OUTPUT": path, **parameters}, capture_output=True)
    assert done.returncode == 0, done.stderr
    document = pypdfium2.PdfDocument(path)
    images = [len(list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))) for page in document]
    return [" ".join(page.get_textpage().get_text_bounded().split()) for page in document], images


def test_awkward_text_stays_text_and_none_is_lost(qgis, site, google):
    write_roads(site.roads, [(0, 0), (300, 0)], [(0, 200), (200, 200)], properties=[{"name": NAME}, {"name": BANGLA}])
    advice = "[% 2+2 %] " + " ".join(f"Step{index} widen the shoulder." for index in range(400))
    site.server.auditor = lambda image: (
        audit_json("High", ["drainage", "intersection"], advice if image.width < 640 else "Slow down."),
        None,
    )
    site.photo(25), site.photo(75)
    google.panoramas = {"PANO": place(25, 200)}
    site.audit([site.photos, "streetview"], road_field="name")
    pages, images = report(qgis, site)
    text = " ".join(pages)
    assert f"Rank 1: {NAME}" in text and "[% 2+2 %]" in text and all(f"Step{index} " in text for index in range(400))
    assert "0.30 km could not be assessed" in pages[0] and "unmeasured" in pages[-1] and "© Google" in pages[-1]
    assert "1*" in pages[1] and "* Few frames" in pages[1] and not {"QWK", "NF4"} & set(" ".join(pages[:2]).split())
    own, street = (next(i for i, page in enumerate(pages) if f"Rank {rank}:" in page) for rank in (1, 2))
    assert (
        (images[own], images[street]) == (1, 0)
        and "pano=PANO" in pages[street]
        and text.count("Road owner's response") == 2
    )
    assert (site.folder / "প্রতিবেদন 1.qgz").exists()
    again = qgis.algorithm(
        "report", {"INPUT": site.output, "OUTPUT": site.folder / "প্রতিবেদন 1.pdf"}, capture_output=True
    )
    assert "exists" in again.stderr
    tip = in_qgis(qgis, "map_tip", path=str(site.output))
    assert "&lt;b>x&lt;/b> [% 1+1 %]" in tip and "[% 2+2 %]" in tip


def test_no_high_segment(qgis, site):
    site.rate(0.2, 0.1)
    site.audit()
    pages, _ = report(qgis, site)
    assert "All of the 0.10 km assessed rate Low, so there are no sites to rank" in pages[0]


def test_the_appendix_adds_up_the_whole_audit(qgis, site):
    site.rate((0.9, ["drainage"]), (0.9, ["drainage"]), (0.2, ["drainage"]), None, (0.8, ["drainage", "intersection"]))
    site.audit()
    pipeline.review(site.output, site.column("frames", "frame_id")[0], "High")
    (site.folder / "rates.csv").write_text("hazard,treatment,unit,rate\ndrainage,Drains,km,1000\n")
    pipeline.works(site.output, rates=site.folder / "rates.csv")
    text = " ".join(report(qgis, site, SHEETS=0)[0])
    assert "so no cost includes them: Intersection." in text
    # A hazard's row has its segments, and then its kilometres at High, Medium and Low.
    assert "Drainage 3 0.20 0.00 0.10 Intersection 1 0.10 0.00 0.00" in text
    assert "reviewed 1 of the 4 rated frames" in text and "Dates: 2020-01-02 – 2024-01-02" in text


def test_nobody_is_sent_to_a_closed_site_and_a_part_of_the_funded_ones_is_called_a_part(qgis, site):
    write_roads(site.roads, [(0, 0), (800, 0)])
    site.rate(*[(0.9, ["drainage"]), (0.9, ["drainage"]), None, None] * 4)
    site.audit()
    first, *_, last = site.column("stretches", "site_id")
    pipeline.review_site(site.output, last, "treated")
    (site.folder / "rates.csv").write_text("hazard,treatment,unit,rate\ndrainage,Drains,km,1000\n")
    pipeline.works(site.output, rates=site.folder / "rates.csv", budget=1000)
    pages, _ = report(qgis, site, SHEETS=0, SITES=f"{first},{last}")
    assert f"Go first to: 1. {site.column('stretches', 'site_name')[0]}. Of the" in pages[0]
    assert "Works at 1 of the 3 funded sites" in pages[1]
    pages, _ = report(qgis, site, SHEETS=0, SITES=last, OVERWRITE=1)
    assert "These sites are all treated or dismissed." in pages[0] and "Go first" not in pages[0]


def test_two_hundred_sites_make_a_short_report(qgis, site):
    write_roads(site.roads, [(0, 0), (15_000, 0), (30_000, 0), (40_000, 0)], properties=[{"name": BANGLA}])
    chance, kinds = (
        random.Random(0),
        ["drainage", "intersection", "shoulder_condition", "pedestrian_facilities", "traffic_signs"],
    )
    site.rate(
        *(
            frame
            for _ in range(200)
            for frame in (*[(chance.uniform(0.55, 0.99), chance.sample(kinds, chance.randint(1, 5)))] * 2, 0.2, None)
        )
    )
    site.audit(road_field="name")
    pages, _ = report(qgis, site, SHEETS=3)
    text, stretches = " ".join(pages), site.rows("stretches")
    assert len(stretches) == 200 and len(pages) <= 8 and all(site["site_id"] in text for site in stretches[:3])
    assert text.count("Road owner's response") == 3 and pages[-1].endswith(f"{len(pages)} / {len(pages)}")
    pages, _ = report(qgis, site, HAZARD=10, TOP=4, OVERWRITE=1)
    chosen = [site["site_id"] for site in stretches if site["h_drainage"] == "High"][:4]
    assert [site["site_id"] for site in stretches if site["site_id"] in " ".join(pages)] == chosen


@pytest.mark.parametrize("name", ["out.shp", "out.gpkg"])
def test_an_export_opens_styled_in_qgis(qgis, site, name):
    site.rate((0.9, ["drainage"]), 0.9, 0.8, 0.8)
    site.audit()
    done = qgis.algorithm(
        "export",
        {"INPUT": site.output, "OUTPUT": site.folder / name, "HAZARD": 10, "CRS": "EPSG:9678"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    (seen,) = in_qgis(qgis, "read_back", paths=[str(site.folder / name)])
    assert (seen["count"], seen["crs"], seen["colours"]) == (1, "EPSG:9678", [["#8e0152"]]) and seen[
        "start"
    ] == pytest.approx(place(0), abs=1e-5)


def test_lines_thin_on_a_map_of_a_whole_country(qgis, site):
    write_roads(site.roads, [(0, 0), (100, 0)])
    site.rate(0.9, 0.9)
    site.audit()
    widths = in_qgis(qgis, "drawn_widths", path=str(site.output), scales=[10_000, 500_000, 1_000_000, 5_000_000])
    assert widths == pytest.approx([2.8, 2.8, 1.4, 0.7], abs=0.11)


def test_qgis_reads_every_other_format(qgis, site):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": BANGLA}])
    site.rate(0.9, 0.9, 0.8, 0.8)
    site.audit(road_field="name")
    paths = [site.folder / f"out.{suffix}" for suffix in ("zip", "geojson", "kml", "csv", "xlsx")]
    for path in paths:
        pipeline.export(site.output, path)
    assert [(seen["count"], seen["road"]) for seen in in_qgis(qgis, "read_back", paths=list(map(str, paths)))] == [
        (2, BANGLA)
    ] * 5


def test_a_report_is_of_one_moment_and_changes_no_old_file(qgis, site):
    with zipfile.ZipFile(Path(__file__).parents[1] / "results" / "format-1.zip") as archive:
        archive.extractall(site.folder)
    before = site.output.read_bytes()
    pages, _ = report(qgis, site)
    assert site.output.read_bytes() == before and "up to 100 m" in pages[-1]
    assert "so this is in WGS 84" in egarsa("export", site.output, "-o", site.folder / "a.shp").stdout
    with zipfile.ZipFile(site.folder / "প্রতিবেদন 1.qgz") as project:
        layout = project.read(next(name for name in project.namelist() if name.endswith(".qgs"))).decode()
    assert "প্রতিবেদন 1_2" in layout and "audit.gpkg|" not in layout


def test_a_full_disk_leaves_the_old_report_whole(qgis, site):
    site.rate(0.9, 0.9, 0.2, 0.2, 0.8)
    site.audit()
    path = site.folder / "report.pdf"
    path.write_bytes(b"the old report")
    assert in_qgis(qgis, "report_on_a_full_disk", results=str(site.output), path=str(path)) == 20
    assert path.read_bytes() == b"the old report" and not list(site.folder.glob(".*"))


@pytest.mark.parametrize(("name", "is_told"), [("Route d'Été", False), ("Road \N{CJK UNIFIED IDEOGRAPH-2CEB0}", True)])
def test_letters_that_no_font_has_are_named(qgis, site, name, is_told):
    write_roads(site.roads, [(0, 0), (100, 0)], properties=[{"name": name}])
    site.rate(0.9, 0.9)
    site.audit(road_field="name")
    done = qgis.algorithm("report", {"INPUT": site.output, "OUTPUT": site.folder / "r.pdf"}, capture_output=True)
    assert done.returncode == 0 and ("printed as boxes" in done.stdout + done.stderr) == is_told

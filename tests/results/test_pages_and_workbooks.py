"""Exports that are for people to read."""

import openpyxl
from selenium.webdriver.support.wait import WebDriverWait

from egarsa import pipeline
from egarsa.pipeline import Selection
from tests.support.samples import write_roads


def test_the_workbook_is_for_reading_and_its_text_stays_text(site):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": '=HYPERLINK("x")'}])
    site.rate(0.9, 0.9, 0.8)
    site.audit()
    pipeline.export(site.output, site.folder / "sites.xlsx", Selection("stretches"))
    sheet = openpyxl.load_workbook(site.folder / "sites.xlsx")["List"]
    cells = {head.value: cell for head, cell in zip(sheet[1], sheet[2], strict=True)}
    assert cells["Name"].data_type == "s" and isinstance(cells["Estimate (0 to 100)"].value, int)
    assert cells["Map"].hyperlink.target.startswith("https://www.openstreetmap.org/?mlat=") and sheet.auto_filter.ref


def test_the_map_page_works_offline_on_a_phone_and_its_text_stays_text(site, browser):
    name = "</script><img src=x onerror=\"document.title='run'\">"
    write_roads(site.roads, [(0, 0), (900, 0)], properties=[{"name": name}])
    site.rate(0.9, 0.9, *[0.2] * 8, (0.8, ["drainage"]), 0.8)
    site.audit()
    pipeline.export(site.output, site.folder / "map.html")
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    browser.set_window_size(390, 800)
    browser.get((site.folder / "map.html").as_uri())
    assert [name in item.text for item in browser.find_elements("css selector", "#list summary")] == [True, True]
    browser.find_element("css selector", "input").send_keys("drainage")
    (found,) = browser.find_elements("css selector", "#list summary")
    found.click()
    WebDriverWait(browser, 10).until(
        lambda _: browser.find_element("css selector", "#list img").get_property("naturalWidth")
    )
    assert browser.title == "Road safety screening" and not browser.get_log("browser")


def test_a_map_page_finds_bangla_however_it_is_typed_and_colours_frames(site, browser):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": "\u09b8\u09dc\u0995", "cost": 1234567.4}])
    site.rate(0.9, 0.9)
    site.audit()
    pipeline.export(site.output, site.folder / "sites.html")
    browser.get((site.folder / "sites.html").as_uri())
    browser.find_element("css selector", "input").send_keys("\u09b8\u09a1\u09bc\u0995")
    (found,) = browser.find_elements("css selector", "#list summary")
    colour = found.find_element("css selector", "i").get_attribute("style")
    assert "1,234,567" in (site.folder / "sites.html").read_text("utf-8")
    pipeline.export(site.output, site.folder / "frames.html", pipeline.Selection("frames"))
    browser.get((site.folder / "frames.html").as_uri())
    assert [own.get_attribute("style") for own in browser.find_elements("css selector", "#list i")] == [colour] * 2

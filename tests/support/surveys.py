"""Small surveys that several test files share."""

import geopandas
import numpy as np
import shapely

from tests.support.samples import audit_json, noise, place, save_photo, write_roads

CHANCES = [*[0.3] * 6, *[0.95] * 6, *[0.3] * 12, None, None, *[0.85] * 4, *[0.3] * 10]
EAST, WEST = [(0, 6), (1000, 6)], [(1000, -6), (0, -6)]
RATES = """Hazard;Treatment;Unit;Rate
DRAINAGE;Drains;km;"12,000"
intersection;Junction;Site;500
embankment_safety;Barrier;km;
"""


def with_two_sites(site):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*CHANCES)
    site.audit()
    return site


def drive(site, folder, north, heading, high):
    """A photo every 50 m. Where `high` holds, the model sees a blind bend."""
    site.server.auditor = lambda image: (audit_json("High" if image.width == 65 else "Low", ["road_markings"]), None)
    for shot, east in enumerate(sorted(range(25, 1000, 50), reverse=heading > 180)):
        taken = f"2026:01:02 {heading // 90:02}:{shot // 10:02}:{shot % 10 * 6:02}"
        image = noise(east + heading, (65 if high(east) else 64, 64))
        save_photo(site.folder / folder / f"{heading}_{east}.jpg", image, place(east, north), heading, taken)
    return site.folder / folder


def with_sections_and_rates(site):
    """The first site is 300 to 600 m, and the second 1,300 to 1,500 m. The two sections meet at 430 m."""
    sections = [{"code": "R1", "section": "A"}, {"code": "R1", "section": "B"}]
    write_roads(site.roads, [(0, 0), (430, 0)], [(430, 0), (2000, 0)], properties=sections)
    both, drain = (0.95, ["drainage", "intersection"]), (0.95, ["drainage"])
    second = (0.85, ["drainage"]), (0.85, ["embankment_safety"])
    site.rate(
        *[0.3] * 6, drain, both, both, drain, 0.95, 0.95, *[0.3] * 12, None, None, *second, 0.85, 0.85, *[0.3] * 10
    )
    site.audit(road_field="code")
    (site.folder / "rates.csv").write_text(RATES, "utf-8")
    return site


def write_layer(path, shapes, **fields):
    shapes = [
        shapely.transform(shape, lambda points: np.array([place(*point) for point in points])) for shape in shapes
    ]
    geopandas.GeoDataFrame(fields, geometry=shapes, crs=4326).to_crs(32646).to_file(path)
    return path

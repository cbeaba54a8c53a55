"""GPX for a phone or a GPS receiver: a waypoint at the start of each place, and its line as a track."""

from pathlib import Path

import gpxpy.gpx
import shapely
from pyproj import CRS

from egarsa.results.export.common import CONTROLS, about_text, road_and_chainage
from egarsa.results.export.selection import Extract

DESCRIBED = ("site_name", "chainage", "priority", "hazard", "hazards", "status", "model_note")


def write_gpx(extract: Extract, path: Path, crs: CRS) -> None:
    gpx = gpxpy.gpx.GPX()
    gpx.creator, gpx.description = "EG-ARSA", CONTROLS.sub("", about_text(extract))
    for row in extract.rows:
        name = f"{row['rank']} {row['site_id']}" if "rank" in row else road_and_chainage(row)
        facts = "; ".join(f"{extract.fields[field].alias}: {row[field]}" for field in DESCRIBED if row.get(field))
        name, facts = CONTROLS.sub("", name), CONTROLS.sub("", facts)
        points = [(y, x) for x, y in shapely.get_coordinates(row["geom"]).round(7).tolist()]
        gpx.waypoints.append(gpxpy.gpx.GPXWaypoint(*points[0], name=name, description=facts))
        if len(points) > 1:
            track = gpxpy.gpx.GPXTrack(name=name)
            track.segments.append(gpxpy.gpx.GPXTrackSegment([gpxpy.gpx.GPXTrackPoint(*point) for point in points]))
            gpx.tracks.append(track)
    path.write_text(gpx.to_xml(), "utf-8")

"""Every frame shows its own road, at its own place."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pynmea2
import pytest
import shapefile
from PIL import Image, ImageDraw, ImageFilter
from pyproj import CRS

from district.drives import draw_drives, matching_trial
from egarsa import pipeline
from egarsa.domain import Photo
from egarsa.errors import InputError
from egarsa.imagery.local.cameras import without_side_cameras
from egarsa.imagery.local.fixes import embedded_fixes
from egarsa.imagery.panorama import open_view
from egarsa.imagery.source import NoFrame
from tests.imagery.test_video import drive, seconds_shown, write_track, write_video
from tests.support.samples import REAL_DATA, compass_panorama, needs_real_data, noise, place, save_photo, write_roads
from tests.support.servers import Reply


def take(folder, points, every_s=2, late_s=0, **tags):
    for index, point in enumerate(points):
        taken = datetime(2026, 3, 1, 4) + timedelta(seconds=every_s * index + late_s)
        save_photo(
            folder / f"{index:03}.jpg",
            noise(len(folder.name) * 1000 + index),
            place(*point),
            taken=f"{taken:%Y:%m:%d %H:%M:%S}",
            **tags,
        )


def planned(site, imagery=None, **options):
    pipeline.plan(
        site.roads,
        site.output,
        imagery or site.photos,
        sampling=pipeline.RoadOptions(**options),
        feedback=site.feedback,
    )
    return [frame for frame in site.rows("frames") if frame["status"] == "pending"]


@pytest.mark.parametrize("seed", range(3))
def test_simulated_drives_keep_to_their_roads(seed):
    found = matching_trial(draw_drives(seed, blocks=40))
    assert found["frames from another road"] < 0.01 and found["driven road that is rated"] >= 0.95


def test_roads_that_were_only_passed_stay_unassessed(site):
    roads = [(0, 0), (600, 0)], [(0, 12), (600, 12)], [(200, 0), (200, -200)], [(400, -20), (400, 20)]
    write_roads(site.roads, *roads, properties=[{"code": name} for name in ("main", "service", "side", "flyover")])
    take(site.photos, [(east, 7 * np.sin(east / 190)) for east in range(0, 600, 10)])
    assert [frame["road"] for frame in planned(site, road_field="code")] == ["main"] * 12
    assert {(row["road"], row["reason"]) for row in site.rows("drives")} == {
        ("main", None),
        ("main", "Its station has a better photo."),
    }


@pytest.mark.parametrize(
    ("one_way", "reverse", "rated"), [("yes", False, 0), ("yes", True, 0), ("-1", False, 6), ("no", False, 6)]
)
def test_a_one_way_road_takes_no_photo_that_travels_against_it(site, one_way, reverse, rated):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"OneWay": one_way}])
    take(site.photos, [(east, -14) for east in range(290, 0, -20)])
    assert len(planned(site, reverse=reverse)) == rated


def test_a_frame_that_proves_to_be_of_another_road_keeps_its_answer_and_stops_counting(site):
    take(site.photos, [(east, -14) for east in range(290, 0, -20)])
    site.audit()
    pipeline.review(site.output, site.column("frames", "frame_id")[0], "Low")
    for one_way, risks in (("yes", {None}), ("yes", {None}), ("no", {"High"})):
        write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"oneway": one_way}])
        site.audit()
        assert (
            set(site.column("segments", "risk")) == risks and len(site.rows("answers")) == len(site.server.images) == 6
        )
    assert (
        "6 frame(s) proved to be of another road" in " ".join(site.feedback.messages)
        and site.column("frames", "risk")[0] == "Low"
    )


def test_a_services_frames_are_matched_again_and_stay_as_they_were_while_it_is_down(site, catalogue):
    for east in range(25, 300, 50):
        catalogue.add(east, -14, heading=270)
    site.audit(catalogue.NAME)
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"oneway": "yes"}])
    site.audit(catalogue.NAME)
    assert set(site.column("segments", "risk")) == {None} and len(site.rows("answers")) == 6
    catalogue.fault = lambda request: Reply(b"", 503)
    site.audit(catalogue.NAME)
    assert set(site.column("segments", "risk")) == {None} and len(site.rows("answers")) == 6


def test_a_panorama_that_release_0_2_took_from_the_main_road_stops_counting(site, google, monkeypatch):
    write_roads(site.roads, [(0, 0), (0, 300)])
    google.panoramas = {"MAIN": place(0, 2), "OWN": place(1, 130)}
    with monkeypatch.context() as as_released:
        as_released.setattr("egarsa.imagery.matching.JUNCTION_M", 0)
        assert site.audit("streetview").counts["audited"] == 2
    assert site.audit("streetview").counts["audited"] == 1 and len(site.rows("answers")) == len(google.billed) == 2


def test_street_view_does_not_rate_a_side_road_from_the_main_road(site, google):
    write_roads(site.roads, [(0, 0), (0, 300)])
    google.panoramas = {"MAIN": place(0, 2), "OWN": place(1, 130)}
    assert [frame["image_id"] for frame in planned(site, "streetview")] == ["OWN"]


def test_a_few_photos_of_shop_fronts_are_no_front_camera(site):
    take(site.photos, [(east, 0) for east in range(0, 300, 5)], every_s=1)
    for file in sorted(site.photos.iterdir())[:10:2]:
        file.rename(file.with_stem(f"{file.stem} shop front"))
    assert len(planned(site)) == 6


@pytest.mark.parametrize("late_s", [0, 1])
def test_a_second_camera_is_left_out_or_asked_about(site, late_s):
    for name, late in (("camera a", 0), ("left", late_s)):
        take(site.photos / name, [(east, 0) for east in range(0, 300, 20)], late_s=late)
    with pytest.raises(InputError, match="two cameras"):
        planned(site)
    (site.photos / "camera a").rename(site.photos / "Front")
    assert all("Front" in frame["file"] for frame in planned(site))


@pytest.mark.parametrize(("front_s", "rear_s"), [(0.2, 0.2), (10, 11), (10, 9)])
def test_a_rear_camera_is_found_at_any_interval(front_s, rear_s):
    photos = [
        Photo(
            "photos", f"{name}{n}", *place(14 * n * every_s), file=f"{name}/{n}.jpg", sequence=name, taken=n * every_s
        )
        for name, every_s in (("front", front_s), ("rear", rear_s))
        for n in range(int(1000 / every_s))
    ]
    assert {photo.sequence for photo in without_side_cameras(photos) if not photo.fault} == {"front"}


def test_cameras_in_one_folder_are_told_apart_by_their_files_names(site):
    for name in ("back", "front", "left"):
        take(site.photos / name, [(east, 0) for east in range(0, 300, 20)])
        for file in (site.photos / name).iterdir():
            file.rename(site.photos / f"{name}_{file.name}")
    untimed = [f"{file},{place(20 * int(file.stem[-3:]))[0]},24" for file in site.photos.glob("*.jpg")]
    (site.folder / "table.csv").write_text("\n".join(["file,longitude,latitude", *untimed]))
    for imagery in (site.photos, site.folder / "table.csv"):
        assert {Path(frame["file"]).name[:5] for frame in planned(site, imagery)} == {"front"}


@pytest.mark.parametrize(
    ("name", "minute"),
    [
        (lambda east: f"{east}", lambda east: 0),
        (lambda east: f"{east}{' left bend' if east == 125 else ''}", lambda east: east // 100),
        (lambda east: f"{east * 7919 % 101}", lambda east: east // 20),
    ],
)
def test_times_that_lack_seconds_still_give_the_direction_of_travel(site, name, minute):
    """The positions lie nearer to the other carriageway. In the last case, the names are in no order."""
    ways = [{"code": code, "oneway": "yes"} for code in ("east", "west")]
    write_roads(site.roads, [(0, 6), (300, 6)], [(300, -6), (0, -6)], properties=ways)
    rows = ["file,longitude,latitude,timestamp"]
    for east in range(5, 300, 20):
        file = save_photo(site.photos / f"{name(east)}.jpg", noise(east))
        rows.append("{},{},{},03/14/2026 09:{:02}".format(file, *place(east, -1), minute(east)))
    rows.append("{},{},{},".format(site.photo(900), *place(900)))
    (site.folder / "table.csv").write_text("\n".join(rows))
    assert [frame["road"] for frame in planned(site, site.folder / "table.csv", road_field="code")] == ["east"] * 6


def test_a_photos_road_does_not_depend_on_what_other_sources_cover(site, catalogue):
    """The catalogue's drive is on the main road, and drifts towards the service road where that has its one gap."""
    write_roads(site.roads, [(0, 0), (600, 0)], [(0, 14), (600, 14)])
    for second, east in enumerate(range(5, 600, 10)):
        catalogue.add(east, 9 * np.exp(-(((east - 325) / 120) ** 2)), second=second, heading=90 + second % 3)
    for east in range(25, 600, 50):
        for north in (0,) if east == 325 else (0, 14):
            site.photo(east, north, noise(east + north), heading=90)
    assert [frame["source"] for frame in planned(site, [site.photos, catalogue.NAME])] == ["photos"] * 23


def test_a_reviewed_panorama_at_a_junction_outlasts_a_change_of_spacing(site, google):
    write_roads(site.roads, [(0, 0), (300, 0)], [(130, 0), (130, 200)])
    google.panoramas = {f"P{east}": place(east) for east in range(5, 300, 10)}
    site.audit("streetview")
    (frame_id,) = [frame["frame_id"] for frame in site.rows("frames") if frame["image_id"] == "P125"]
    pipeline.review(site.output, frame_id, "Low")
    for _ in range(2):
        site.audit("streetview", overwrite=True, spacing_m=100)
        assert [frame["risk"] for frame in site.rows("frames") if frame["frame_id"] == frame_id] == ["Low"]


def test_m_values_leave_one_way_traffic_as_drawn_and_give_each_part_its_own_start(site):
    site.roads = site.folder / "measured.shp"
    site.roads.with_suffix(".prj").write_text(CRS(4326).to_wkt("WKT1_ESRI"))
    with shapefile.Writer(site.roads, shapefile.POLYLINEM) as file:
        file.field("name", "C", 9), file.field("oneway", "C", 9)
        parts = [[(*place(east), east) for east in ends] for ends in ((400, 300), (100, 0))]
        file.linem(parts), file.record("west", "yes")
        # Its measures follow on from the first part's, though it begins beside that part's start.
        file.linem([[(*place(0, 28), 100), (*place(-100, 28), 200)]]), file.record("west", "no")
    take(site.photos, [(east, 0) for east in range(395, 0, -10)])
    frames = planned(site, road_field="name", start_field="M")
    assert [frame["chain_m"] for frame in frames] == pytest.approx([25, 75, 325, 375], abs=0.1)
    assert frames[0]["geometry"].x == pytest.approx(place(25)[0], abs=1e-6)


def test_a_stuck_compass_gives_way_to_the_track(site):
    take(site.photos, [(east, 0) for east in range(0, 300, 20)], heading=187)
    assert {frame["heading"] for frame in planned(site)} == {90} and "one heading" in " ".join(site.feedback.messages)


def test_a_repeated_fix_places_only_its_first_photo(site):
    take(site.photos, [(20, 0), (70, 0), *[(110, 0)] * 3, (270, 0)], every_s=5)
    planned(site)
    assert [row["image"] for row in site.rows("drives") if "old fix" in (row["reason"] or "")] == ["003.jpg", "004.jpg"]


def test_a_sharp_photo_goes_before_a_smeared_one(site):
    sharp = Image.fromarray(np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8)).resize((320, 240), 0)
    site.photo(25, image=sharp.filter(ImageFilter.BoxBlur((9, 0))))
    site.photo(33, image=sharp)
    assert planned(site)[0]["file"].endswith("33_0.jpg")


@pytest.mark.parametrize(
    ("pitch", "roll", "yaw", "left", "middle"), [(30, 0, 0, None, 30), (0, 30, 90, None, -30), (0, 30, 0, 22, 0)]
)
def test_a_tilted_panorama_gives_a_level_view(tmp_path, pitch, roll, yaw, left, middle):
    """Blue gives the degrees below the image's own equator. A camera that looks up has the horizon below that."""
    xmp = f'<x GPano:PosePitchDegrees="{pitch}" GPano:PoseRollDegrees="{roll}"/>'.encode()
    view = open_view(save_photo(tmp_path / "a.jpg", compass_panorama(0), xmp=xmp), yaw, 200)
    below = [(view.getpixel((x, view.height // 2))[2] - 127.5) / 127 * 90 for x in (0, view.width // 2)]
    assert below[1] == pytest.approx(middle, abs=2) and (left is None or below[0] == pytest.approx(left, abs=3))


def test_two_fisheye_circles_are_unusable(tmp_path):
    image = Image.new("RGB", (400, 200))
    for left in (0, 200):
        ImageDraw.Draw(image).ellipse((left, 0, left + 200, 200), "tan")
    with pytest.raises(NoFrame, match="Stitch it"):
        open_view(save_photo(tmp_path / "a.jpg", image), 0, 200)


def test_a_position_in_xmp_alone(site):
    longitude, latitude = place(25)
    xmp = f'<x exif:GPSLatitude="24,{60 * (latitude - 24):.6f}N" exif:GPSLongitude="90,{60 * (longitude - 90):.6f}E"/>'
    save_photo(site.photos / "a.jpg", noise(1), xmp=xmp.encode())
    assert planned(site)[0]["chain_m"] == pytest.approx(25, abs=0.1)


def test_chapters_follow_each_other_on_an_nmea_track(site):
    site.photos.mkdir()
    write_video(site.photos / "GX010042.MP4", seconds=15)
    write_video(site.photos / "GX020042.MP4", seconds=14)
    lines = [
        "$GPRMC,0300",
        str(pynmea2.RMC("GP", "RMC", ("030007.50", "V", "2400.0", "N", "09100.0", "E", "", "", "010326"))),
    ]
    for second, east in drive():
        fields = (
            f"0300{second:02}.00",
            "A",
            "2400.0000",
            "N",
            f"090{60 * (place(east)[0] - 90):07.4f}",
            "E",
            "",
            "",
            "010326",
        )
        lines.append(str(pynmea2.RMC("GP", "RMC", fields)))
    (site.photos / "log.nmea").write_text("\r\n".join(lines))
    site.audit()
    assert seconds_shown(site) == pytest.approx([2.5, 2.5, 7.5, 7.5, 12.5, 12.5], abs=0.5)
    assert [frame["file"][-12:-4] for frame in site.rows("frames")] == ["GX010042"] * 3 + ["GX020042"] * 3
    (site.photos / "GX010042.MP4").unlink()
    with pytest.raises(InputError, match="later chapter"):
        site.audit()


def test_a_time_lapse_is_asked_about(site):
    video = write_video(site.folder / "clip.mp4", seconds=6)
    write_track(video.with_suffix(".gpx"), drive())
    with pytest.raises(InputError, match="--time-lapse with its factor, such as 5"):
        site.audit(video)
    site.audit(video, choice={"time_lapse": 5})
    assert seconds_shown(site) == pytest.approx([0.5, 1.5, 2.5, 3.5, 4.5, 5.5], abs=0.3)


@needs_real_data
def test_a_gopro_file_needs_no_track_and_no_clock(site):
    video = shutil.copy(REAL_DATA / "gopro" / "max-heromode.mp4", site.folder)
    (_, *first), *_, (_, *last) = embedded_fixes(site.folder / "max-heromode.mp4")[0]
    site.roads.write_text(f'{{"type": "LineString", "coordinates": [{first}, {last}]}}')
    assert [frame["captured"] for frame in planned(site, video)] == ["2019-11-18"]


def test_a_mistyped_vertex_is_left_out_and_named(site):
    write_roads(site.roads, [(east, 9000 * (east == 400)) for east in range(0, 1001, 100)], properties=[{"code": "Z1"}])
    plan = pipeline.plan(site.roads, sampling=pipeline.RoadOptions(road_field="code"), feedback=site.feedback)
    assert plan.length_km == pytest.approx(1, abs=1e-3) and "Z1 at 24.08" in " ".join(site.feedback.messages)


def test_chainage_in_kilometres_or_as_m_values_and_text_with_no_cpg(site):
    for encoding, name in (("utf-8", "ঢাকা সড়ক"), ("cp1251", "Трасса")):
        site.roads = site.folder / f"{encoding}.shp"
        site.roads.with_suffix(".prj").write_text(CRS(4326).to_wkt("WKT1_ESRI"))
        with shapefile.Writer(site.roads, shapefile.POLYLINEM, encoding=encoding) as file:
            file.field("name", "C", 60), file.field("start_km", "N", 8, 2)
            file.linem([[(*place(0), 12.3), (*place(300), 12.0)]]), file.record(name, 24.7)
        site.roads.with_suffix(".cpg").unlink(missing_ok=True)
        options = {"road_field": "name", "encoding": None if encoding == "utf-8" else encoding}
        for field, start, east in (("start_km", 24_725, 25), ("M", 12_025, 275)):
            pipeline.plan(site.roads, site.output, sampling=pipeline.RoadOptions(start_field=field, **options))
            first = site.rows("frames")[0]
            assert (first["road"], first["chain_m"]) == (name, start) and first["geometry"].x == pytest.approx(
                place(east)[0], abs=1e-6
            )
    with pytest.raises(InputError, match="--encoding"):
        pipeline.plan(site.roads)


def test_raw_openstreetmap_data_gives_only_its_roads(tmp_path):
    nodes = "".join(
        '<node id="{}" lon="{}" lat="{}"/>'.format(n + 1, *place(500 * (n % 2), 40 * (n // 2))) for n in range(6)
    )
    tags = ('k="highway" v="primary"', 'k="railway" v="rail"', 'k="highway" v="footway"')
    ways = "".join(
        f'<way id="{n + 1}"><nd ref="{2 * n + 1}"/><nd ref="{2 * n + 2}"/><tag {tag}/></way>'
        for n, tag in enumerate(tags)
    )
    (tmp_path / "map.osm").write_text(f'<?xml version="1.0"?><osm version="0.6">{nodes}{ways}</osm>')
    assert pipeline.plan(tmp_path / "map.osm").length_km == pytest.approx(0.5, abs=1e-3)

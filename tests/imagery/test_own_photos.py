import struct
import zlib

import geopandas
import pytest
from PIL import Image, ImageEnhance

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.geo.geodesy import turn
from egarsa.imagery.local.photo_folder import read_folder
from egarsa.imagery.local.photo_table import read_table
from egarsa.imagery.panorama import cut_view, is_panorama
from egarsa.imagery.quality import screened
from egarsa.io.images import open_upright
from tests.support.samples import (
    REAL_DATA,
    bearing_of,
    compass_panorama,
    needs_real_data,
    noise,
    place,
    save_photo,
    write_roads,
)
from tests.support.site import read_layer


@pytest.mark.parametrize(("camera", "view"), [(40, 90), (150, 90), (300, 270)])
def test_a_panorama_is_cut_along_the_road(site, camera, view):
    site.photo(25, image=compass_panorama(camera), heading=camera)
    site.audit()
    (image,) = site.server.images
    assert [bearing_of(image, column) for column in (0, 0.5, 1)] == pytest.approx([view - 45, view, view + 45], abs=2)
    assert site.column("frames", "heading")[0] == view


def test_headings_that_are_all_zero_are_unknown(site):
    site.photo(25, image=compass_panorama(77), heading=0)
    site.photo(75, heading=0)
    site.audit()
    assert site.column("frames", "status")[:2] == ["audited", "audited"]
    assert site.column("frames", "heading")[:2] == [None, None]
    assert bearing_of(max(site.server.images, key=lambda image: image.width)) == pytest.approx(77, abs=2)


def test_a_frame_keeps_its_id_through_spacing_direction_and_renaming(site):
    photo = site.photo(30, image=compass_panorama(60), heading=60)
    site.audit()
    photo.rename(photo.with_name("OTHER.JPG"))
    write_roads(site.roads, [(300, 0), (0, 0)])
    site.audit(spacing_m=20)
    assert site.column("frames", "status").count("audited") == len(site.server.images) == 1


def test_a_flat_photo_at_two_to_one_is_not_a_panorama():
    assert is_panorama(compass_panorama(0))
    assert not is_panorama(noise(1, (1024, 512)))


def test_a_cropped_panorama_keeps_its_horizon():
    band = compass_panorama(0).crop((0, 200, 1024, 512))
    tags = {"CroppedAreaImageWidth": 1024, "FullPanoWidth": 1024, "CroppedAreaLeft": 0, "CroppedAreaTop": 200}
    band.info["xmp"] = " ".join(f'GPano:{name}Pixels="{value}"' for name, value in tags.items()).encode()
    view = cut_view(band, 0, 1024)
    assert view.getpixel((view.width // 2, view.height // 2))[2] == pytest.approx(127, abs=3)


def test_each_station_takes_its_best_photo_once(site):
    site.photo(24, heading=180)
    site.photo(40, heading=265)
    site.photo(75, heading=175)
    site.photo(125, image=Image.new("RGB", (96, 64)), heading=90)
    site.photo(175, image=noise(40), heading=90)
    site.photo(225, north=40, heading=90)
    site.audit()
    frames = site.rows("frames")
    assert [f["status"] for f in frames] == ["audited", "unusable", "unusable", "audited", "no_imagery", "no_imagery"]
    assert frames[0]["chain_m"] == pytest.approx(40, abs=0.01)
    assert "across the road" in frames[1]["reason"] and "black" in frames[2]["reason"]


def test_one_file_listed_twice_is_used_once(site):
    site.photo(25)
    rows = [f"photos/25_0.jpg,{place(east)[1]},{place(east)[0]}" for east in (25, 75)]
    (site.folder / "t.csv").write_text("\n".join(["file,lat,lon", *rows]))
    assert site.audit(site.folder / "t.csv").counts["audited"] == 1


def test_photos_are_turned_upright_and_capped(site):
    site.photo(25, image=noise(1, (4000, 3000)), orientation=6)
    site.audit()
    assert site.server.images[0].size == (768, 1024)


def test_exif_positions(tmp_path, feedback):
    save_photo(tmp_path / "day 1" / "A.JPG", noise(0), (-70.5, -33.25), heading=12.5, taken="2024:02:01 10:00:00")
    save_photo(tmp_path / "no fix.jpg", noise(1), (0, 0))
    save_photo(tmp_path / "no gps.jpg", noise(2))
    (tmp_path / "broken.jpg").write_bytes(b"<html>")
    (photo,) = read_folder(tmp_path, feedback)
    assert (photo.longitude, photo.latitude, photo.heading, photo.captured) == (-70.5, -33.25, 12.5, "2024-02-01")
    assert "Skipped 3" in feedback.messages[0]


@pytest.mark.parametrize(
    "text",
    [
        "file,latitude,longitude,heading,captured\nছবি/a b.jpg,24.5,90.25,45,2024-02-01T10:00:00Z\n",
        "\ufeffFile;Lat;Lng;Heading;Captured\r\nছবি\\a b.jpg;24,5;90,25;45;2024/2/1\r\n;;;;\r\n\r\n",
        'Survey of 2024, team B\n\n File Name ,LAT,Long,Bearing,Date\nছবি/A B.JPG,"24,5","90,25",45,2024-02-01\n',
        "captured\tlon\tlat\tphoto\tdirection\n2024-02-01\t90.25\t24.5\tছবি/a b.jpg\t45\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, feedback, text):
    file = save_photo(tmp_path / "ছবি" / "a b.jpg", noise(0))
    (tmp_path / "t.csv").write_bytes(text.encode())
    (photo,) = read_table(tmp_path / "t.csv", None, feedback)
    assert (photo.file, photo.latitude, photo.longitude, photo.heading) == (str(file), 24.5, 90.25, 45)
    assert photo.captured == "2024-02-01" and not feedback.messages


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,a,b\na.jpg,1,2", "no latitude or longitude column"),
        ("file,lat,lon\na.jpg,24,90\na.jpg,100.6,13.9", "row 3: the latitude"),
        ("file,lat,lon,date\na.jpg,24,90,01/02/2024", "year first"),
        ("file,lat,lon,date\na.jpg,24,90,2024/25/03", "not a date"),
        ("file,lat,lon\nb.jpg,24,90", "no file"),
        ("file,lat,lon\na.jpg,24,5,90,25", "more cells"),
        ("", "no file or latitude"),
        ("file,lat,lon,lat\na.jpg,24,90,25", "more than one column"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, feedback, text, cause):
    save_photo(tmp_path / "a.jpg", noise(0))
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.csv", None, feedback)


def test_a_point_layer_places_photos_by_its_geometry(tmp_path, feedback):
    save_photo(tmp_path / "a.jpg", noise(0))
    points = geopandas.GeoDataFrame(
        {"photo": ["a.jpg"], "Latitude": [1.0]}, geometry=geopandas.points_from_xy([90], [24]), crs=4326
    )
    points.to_crs(32646).to_file(tmp_path / "photos.gpkg")
    (photo,) = read_table(tmp_path / "photos.gpkg", None, feedback)
    assert (photo.longitude, photo.latitude) == pytest.approx((90, 24))


@needs_real_data
def test_real_photos_are_told_apart(feedback):
    for path in (REAL_DATA / "thailand" / "photos").iterdir():
        with Image.open(path) as image:
            assert is_panorama(image), path
    for path in (REAL_DATA / "lund" / "photos").iterdir():
        with Image.open(path) as image:
            assert not is_panorama(image.crop((0, 128, 1024, 640))), path
    (field,) = read_folder(REAL_DATA / "odd-frames", feedback)
    assert (field.longitude, field.captured) == (pytest.approx(-2.86126, abs=1e-5), "2020-05-11")


@needs_real_data
def test_a_real_underpass_is_not_audited(site):
    with Image.open(REAL_DATA / "odd-frames" / "underpass-360.jpg") as image:
        site.photo(25, image=image)
    assert site.audit().counts["unusable"] == 1


def test_a_heic_photo_is_placed_and_turned_upright(site):
    jpeg = site.photo(25, image=noise(1, (200, 120)), heading=80, orientation=6)
    with Image.open(jpeg) as image:
        image.save(jpeg.with_suffix(".HEIC"), "HEIF", exif=image.info["exif"])
    jpeg.unlink()
    site.audit()
    assert site.column("frames", "heading")[0] == 80 and site.server.images[0].size == (120, 200)


def test_headings_come_from_the_track_even_within_one_second(site):
    """A drive westwards, then one across the road. The files of a second are not in the order of the drive."""
    for east, second in ((85, 0), (75, 1), (78, 1), (72, 1), (60, 2), (25, 5)):
        site.photo(east, heading=0, taken=f"2024:01:02 10:00:0{second}")
    for north in (-20, 0, 20):
        site.photo(175, north, image=noise(500 + north), heading=0, taken=f"2024:01:02 11:00:{30 + north // 10}")
    site.audit()
    frames = site.rows("frames")
    assert [frame["heading"] for frame in frames[:2]] == [270, 270] and frames[1]["chain_m"] == pytest.approx(75)
    assert frames[3]["status"] == "no_imagery" and "on this road" in frames[3]["reason"]


def test_a_huge_panorama_is_cut_within_memory_and_an_absurd_image_is_refused(site):
    site.photo(25, image=compass_panorama(90).resize((13312, 6656), Image.Resampling.NEAREST), heading=90)
    assert open_upright(site.photos / "25_0.jpg", 2048).size == (6656, 3328)
    noise(1).save(site.folder / "bomb.png")
    content = bytearray((site.folder / "bomb.png").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (site.folder / "bomb.png").write_bytes(content)
    (site.folder / "t.csv").write_text("file,lon,lat\nbomb.png,{},{}".format(*place(75)))
    site.audit([site.photos, site.folder / "t.csv"])
    assert bearing_of(site.server.images[0]) == pytest.approx(90, abs=2)
    assert "250 million pixels" in site.column("frames", "reason")[1]


def test_a_corrected_heading_cuts_a_new_view(site):
    site.photo(25, image=compass_panorama(60))
    for heading in (90, 60):
        (site.folder / "t.csv").write_text("file,heading,lon,lat\nphotos/25_0.jpg,{},{},{}".format(heading, *place(25)))
        site.audit(site.folder / "t.csv", overwrite=True)
    assert [bearing_of(image) for image in site.server.images] == pytest.approx([60, 90], abs=2)


@needs_real_data
def test_real_frames_pass_in_shade_and_under_a_white_sky():
    files = [path for name in ("thailand", "lund") for path in (REAL_DATA / name / "photos").iterdir()]
    for path in files + sorted((REAL_DATA / "pavement" / "images").iterdir())[::10]:
        image = open_upright(path, 256)
        overcast = image.copy()
        overcast.paste("white", (0, 0, image.width, image.height // 2))
        for variant in (image, overcast, ImageEnhance.Brightness(image).enhance(0.6)):
            assert screened(variant) is variant, path


@needs_real_data
def test_real_photos_get_the_headings_of_their_track(tmp_path):
    lund = REAL_DATA / "lund"
    pipeline.plan(lund / "road.geojson", tmp_path / "plan.gpkg", lund / "photos")
    pipeline.plan(lund / "road.geojson", tmp_path / "road.gpkg")
    for frame, station in zip(*(read_layer(tmp_path / f, "frames") for f in ("plan.gpkg", "road.gpkg")), strict=True):
        assert frame["status"] == "pending" and abs(turn(frame["heading"], station["heading"])) < 30

"""Positions as cameras and receivers write them. The files are made here, by each format's own rules."""

import struct
from datetime import UTC, datetime, timedelta

import pynmea2
import pytest
from fitdecode.utils import compute_crc
from mapillary_tools.camm.camm_builder import camm_sample_generator2
from mapillary_tools.camm.camm_parser import CAMMInfo
from mapillary_tools.geo import Point
from mapillary_tools.mp4.simple_mp4_builder import transform_mp4
from PIL import ExifTags, Image

from tests.imagery.test_video import START, seconds_shown, write_video
from tests.support.samples import place

BEGAN = datetime.fromisoformat(START).replace(tzinfo=UTC)
# At 10 m a second, these are the moments at the road's six stations.
MOMENTS = [2.5, 7.5, 12.5, 17.5, 22.5, 27.5]


def test_a_fit_file_beside_the_video(site):
    # A record has a time from the end of 1989, and a latitude and a longitude in semicircles.
    body = struct.pack("<BBBHB9B", 0x40, 0, 0, 20, 3, 253, 4, 0x86, 0, 4, 0x85, 1, 4, 0x85)
    for second in range(31):
        x, y = (round(degrees * 2**31 / 180) for degrees in place(10 * second))
        body += struct.pack("<BIii", 0, int(BEGAN.timestamp()) - 631_065_600 + second, y, x)
    content = struct.pack("<BBHI4s", 12, 16, 100, len(body), b".FIT") + body
    (site.folder / "drive.fit").write_bytes(content + struct.pack("<H", compute_crc(content)))
    site.audit(write_video(site.folder / "drive.mp4"))
    assert seconds_shown(site) == pytest.approx(MOMENTS, abs=0.5)


@pytest.mark.parametrize("first_fix", [0, 11])
def test_a_camm_track_inside_the_video(site, first_fix):
    points = [Point(second, *place(10 * second)[::-1], None, None) for second in range(first_fix, 31)]
    with write_video(site.folder / "plain.mp4").open("rb") as plain:
        (site.folder / "drive.mp4").write_bytes(transform_mp4(plain, camm_sample_generator2(CAMMInfo(points))).read())
    site.audit(site.folder / "drive.mp4")
    assert seconds_shown(site) == pytest.approx([own for own in MOMENTS if own > first_fix], abs=0.5)


@pytest.mark.parametrize("first_fix", [0, 11])
def test_a_blackvue_log_inside_the_video(site, first_fix):
    log = b""
    for second in range(31):
        time, minutes = BEGAN + timedelta(seconds=second), 60 * (place(10 * second)[0] - 90)
        fix = ("A", "2400.00000", "N", f"090{minutes:08.5f}", "E") if second >= first_fix else ("V", "", "", "", "")
        sentence = pynmea2.RMC("GP", "RMC", (f"{time:%H%M%S}.00", *fix, "", "", f"{time:%d%m%y}", "", ""))
        # The camera's own clock keeps local time.
        log += f"[{1000 * (int(time.timestamp()) + 6 * 3600)}]{sentence}\r\n".encode()
    # The log is in the first free box, so the empty one that FFmpeg writes gets another name.
    plain = write_video(video := site.folder / "drive.mp4").read_bytes().replace(b"free", b"skip", 1)
    video.write_bytes(plain + struct.pack(">I4sI4s", len(log) + 16, b"free", len(log) + 8, b"gps ") + log)
    site.audit(video)
    assert seconds_shown(site) == pytest.approx([own for own in MOMENTS if own > first_fix], abs=0.5)


def test_a_photo_whose_fix_is_marked_void_is_not_used(site):
    site.photo(25)
    with Image.open(path := site.photo(75)) as image:
        image.load()
    exif = image.getexif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSStatus] = "V"
    image.save(path, exif=exif)
    site.audit()
    assert site.column("frames", "status")[:2] == ["audited", "no_imagery"]

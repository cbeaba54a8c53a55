import shutil
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from egarsa.errors import InputError
from egarsa.imagery.local.track import Track
from tests.support.samples import REAL_DATA, needs_real_data, noise, place, write_roads

START = "2026-03-01T03:00:00"


def write_video(path, stamp=START, seconds=30, rotation=0, **tags):
    """The grey of a frame's top left corner is eight times its second."""
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"} if tags else {}) as container:
        container.metadata.update({"creation_time": f"{stamp}Z"} if stamp else {}, **tags)
        stream = container.add_stream("mpeg4", 10, width=128, height=96, bit_rate=10**6)
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(10 * seconds):
            image = noise(1, (128, 96))
            image.paste((round(0.8 * index),) * 3, (0, 0, 32, 32))
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def write_track(path, fixes, start=START):
    """Each fix is seconds from the start, and metres east."""
    points = "".join(
        '<trkpt lon="{}" lat="{}"><time>{}Z</time></trkpt>'.format(
            *((0, 0) if east is None else place(east)),
            (datetime.fromisoformat(start) + timedelta(seconds=second)).isoformat(),
        )
        for second, east in fixes
    )
    path.write_text(
        f'\ufeff<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{points}</trkseg></trk></gpx>',
        "utf-8",
    )


def drive(first=0, last=30):
    return [(second, 10 * second) for second in range(first, last + 1)]


def seconds_shown(site):
    return sorted(np.mean(image.crop((4, 4, 28, 28))) / 8 for image in site.server.images)


@pytest.fixture
def video(site):
    return site.folder / "ঢাকা drive.MP4"


def test_each_station_gets_the_frame_of_its_moment(site, video):
    write_video(video)
    write_track(video.with_suffix(".gpx"), [(-1, None), *[(second, 300 - east) for second, east in drive()]])
    site.audit(video)
    assert seconds_shown(site) == pytest.approx([2.5, 7.5, 12.5, 17.5, 22.5, 27.5], abs=0.5)
    frames = site.rows("frames")
    assert {(frame["heading"], frame["captured"], frame["source"]) for frame in frames} == {
        (270, "2026-03-01", "video")
    }
    assert float(frames[0]["image_id"].partition("@")[2]) == pytest.approx(27.5, abs=0.3)


def test_a_camera_on_local_time(site, video):
    write_video(video, "2026-03-01T09:00:00")
    write_track(video.with_suffix(".gpx"), drive())
    with pytest.raises(
        InputError, match=r"09:00:00 to 2026-03-01 09:00:30 UTC.*03:00:00 to 2026-03-01 03:00:30.*--time-zone"
    ):
        site.audit(video)
    for choice in (
        {"time_zone": "Asia/Dhaka"},
        {"time_zone": "+06:00"},
        {"time_offset_s": -21600},
        {"video_start": "track"},
    ):
        assert site.audit(video, choice=choice).counts["audited"] == len(site.server.images) == 6
    with pytest.raises(InputError, match="not known"):
        site.audit(video, choice={"time_zone": "Dhaka"})


def test_a_stamp_that_could_be_the_start_or_the_end_is_not_guessed(site, video):
    write_video(video, "2026-03-01T03:00:30")
    write_track(video.with_suffix(".gpx"), drive(-60, 90))
    with pytest.raises(InputError, match="both fit"):
        site.audit(video)
    assert site.audit(video, choice={"video_start": "end"}).counts["audited"] == 6
    write_video(video, "2026-03-01T03:00:30", **{"com.android.version": "14"})
    assert site.audit(video, overwrite=True).counts["audited"] == 6


def test_a_gap_in_the_track_places_no_frame(site, video):
    write_video(video, seconds=60, stamp=None)
    write_track(video.with_suffix(".gpx"), [*drive(0, 9), *[(second + 30, east) for second, east in drive(21, 30)]])
    site.audit(video)
    assert site.column("frames", "status") == ["audited"] * 2 + ["no_imagery"] * 2 + ["audited"] * 2


def test_a_clip_after_the_logger_stopped_does_not_decide_how_stamps_are_read(site):
    site.photos.mkdir()
    for second in (0, 10, 20):
        write_video(site.photos / f"{second}.mp4", f"2026-03-01T03:00:{second:02}", seconds=10)
    write_track(site.photos / "log.gpx", drive(-15, 14))
    with pytest.raises(InputError, match="both fit"):
        site.audit()
    assert site.audit(choice={"video_start": "stamp"}).counts["audited"] == 3
    assert seconds_shown(site) == pytest.approx([2.5, 2.5, 7.5], abs=0.5)
    assert "20.mp4 lies outside the track, and is not used." in site.feedback.messages
    write_track(site.photos / "log.gpx", drive(0, 9))
    with pytest.raises(InputError, match="others only if it marks their end"):
        site.audit()
    write_video(site.photos / "20.mp4", "2026-03-01T04:00:00", seconds=1)
    with pytest.raises(InputError, match="--time-zone"):
        site.audit(choice={"video_start": "stamp"})


def test_a_video_begins_with_its_log_and_not_with_its_first_fix(site, video):
    write_video(video, stamp=None)
    no_fix = [(-(10**9), None), *((second, None) for second in range(11))]
    write_track(video.with_suffix(".gpx"), [*no_fix, *drive(11, 30)])
    site.audit(video, choice={"video_start": "track"})
    assert seconds_shown(site) == pytest.approx([12.5, 17.5, 22.5, 27.5], abs=0.5)
    write_track(video.with_suffix(".gpx"), [*no_fix, *drive(11, 300)])
    with pytest.raises(InputError, match="time-lapse"):
        site.audit(video, choice={"video_start": "track"})
    write_track(video.with_suffix(".gpx"), [(-20, None), *drive()])
    assert site.audit(video).counts["audited"] == 6


def test_two_vehicles_at_one_time_are_not_two_cameras(site):
    site.photos.mkdir()
    write_roads(site.roads, [(0, 0), (600, 0)])
    for name, ahead in (("0300_F", 0), ("0300_R", 0), ("other team", 300)):
        clip = write_video(site.photos / f"{name}.mp4", title=name)
        write_track(clip.with_suffix(".gpx"), [(second, east + ahead) for second, east in drive()])
    site.audit()
    assert [Path(file).stem for file in site.column("frames", "file")] == ["0300_F"] * 6 + ["other team"] * 6
    assert "such as 0300_R.mp4" in " ".join(site.feedback.messages)


@pytest.mark.parametrize("seed", range(12))
def test_the_heading_holds_while_the_vehicle_waits_and_its_position_wanders(seed):
    wander = np.random.default_rng(seed).normal(0, 0.7, (90, 2)).cumsum(axis=0)
    wander -= np.linspace(0, 1, 90)[:, None] * wander[-1]
    points = [
        *((east, 0) for east in range(0, 320, 10)),
        *(wander + np.array([315, 0])),
        *((east, 0) for east in range(320, 600, 10)),
    ]
    track = Track(Path(), [(second, *place(*point)) for second, point in enumerate(points)])
    assert [heading for *_, heading in track.places_at(np.arange(32.0, 122))] == pytest.approx([90] * 90, abs=30)


def test_an_upside_down_camera_is_turned(site, video):
    write_video(video, rotation=180)
    write_track(video.with_suffix(".gpx"), drive())
    site.audit(video)
    site.server.images[:] = [image.transpose(Image.Transpose.ROTATE_180) for image in site.server.images]
    assert seconds_shown(site)[::5] == pytest.approx([2.5, 27.5], abs=0.5)


def test_bad_videos_name_the_cause(site, video):
    video.write_bytes(b"not a video")
    with pytest.raises(InputError, match="cannot be read as a video"):
        site.audit(video)
    write_video(video, seconds=1, stamp=None)
    with pytest.raises(InputError, match="needs a GPX track"):
        site.audit(video)
    write_track(video.with_suffix(".gpx"), drive())
    with pytest.raises(InputError, match="does not say when"):
        site.audit(video)


@needs_real_data
def test_a_real_dashcam(site):
    video = shutil.copy(REAL_DATA / "dashcam" / "drive.mp4", site.folder)
    write_track(site.folder / "drive.gpx", [(second, 25 * second) for second in range(-20, 30)], "2016-08-28T21:16:08")
    assert site.audit(video).counts["audited"] == 5
    assert len({image.tobytes() for image in site.server.images}) == 5 and site.server.images[0].size == (960, 540)

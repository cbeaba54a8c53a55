"""A forward-facing video with a GPX track as an imagery source. Only the chosen frames are decoded."""

from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np
from PIL import Image

from egarsa.domain import Network, Photo, Station, Status, View
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import Floats
from egarsa.imagery.local.track import Track
from egarsa.imagery.local.video_clock import SLACK_S, Recording, start_time, time_zone
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.panorama import cut_view, is_panorama
from egarsa.imagery.registry import VIDEO
from egarsa.imagery.source import NoFrame, Search, Source, view_of
from egarsa.io.digest import file_digest
from egarsa.io.images import capped

# Frames are named by the tenth of a second, and offered this far apart.
TICK_S, STEP_M = 0.1, 5


class Video(Source):
    name = VIDEO
    workers = 2

    def __init__(self, path: Path, options: ImageryOptions, feedback: Feedback) -> None:
        self.path = path.resolve()
        self.zone = time_zone(options.time_zone) if options.time_zone else UTC
        try:
            with av.open(str(self.path)) as container:
                stream = container.streams.video[0]
                self.duration_s = float(
                    stream.duration * stream.time_base
                    if stream.duration and stream.time_base
                    else (container.duration or 0) / av.time_base
                )
                tags = container.metadata | stream.metadata
                self.panorama = is_panorama(next(container.decode(stream)).to_image())
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise InputError(
                f"{path} cannot be read as a video. It may have been cut off while it was written."
            ) from error
        self.track = Track(options.gpx or _track_beside(path))
        self.start = start_time(Recording(path.name, self.duration_s, tags), self.track, options)
        feedback.info(
            f"{path.name} is taken to begin at {datetime.fromtimestamp(self.start, UTC):%Y-%m-%d %H:%M:%S} UTC."
        )
        seconds = np.arange(int(self.duration_s / TICK_S)) * TICK_S
        self.seconds = seconds[self.track.knows(self.start + seconds)]
        if (lost := (len(seconds) - len(self.seconds)) * TICK_S) > SLACK_S:
            feedback.warning(f"{lost:.0f} s of {path.name} lie outside its track or in a gap of it, and are not used.")
        self.content = file_digest(self.path)

    def search(self, network: Network, stations: list[Station]) -> Search:
        steps = self.track.metres_at(self.start + self.seconds) // min(STEP_M, network.spacing_m / 2)
        return Search(self._photos(self.seconds[np.unique(steps, return_index=True)[1]]))

    def recall(self, held: list[View]) -> list[View]:
        """Placed afresh, since the track or the clock may have been corrected."""
        own = [view for view in held if view.photo.image_id.startswith(f"{self.content}@")]
        own = [view for view in own if self.track.knows(np.array([self.start + _seconds(view)]))[0]]
        photos = self._photos(np.array([_seconds(view) for view in own]))
        return [view_of(photo, view.yaw) for photo, view in zip(photos, own, strict=True)]

    def fetch(self, view: View, size: int) -> Image.Image:
        return decode(view, size)

    def _photos(self, seconds: Floats) -> list[Photo]:
        return [
            Photo(
                VIDEO,
                f"{self.content}@{second:.1f}",
                *place,
                captured=datetime.fromtimestamp(self.start + second, self.zone).date().isoformat(),
                file=str(self.path),
                panorama=self.panorama,
                from_track=True,
            )
            for second, place in zip(seconds.tolist(), self.track.places_at(self.start + seconds), strict=True)
        ]


def decode(view: View, size: int) -> Image.Image:
    """Seeks to the key frame before the view's moment, and decodes only from there."""
    try:
        with av.open(str(view.photo.file)) as container:
            stream = container.streams.video[0]
            wanted = (stream.start_time or 0) + round(_seconds(view) / (stream.time_base or 1 / av.time_base))
            container.seek(wanted, stream=stream)
            frame = next(f for f in container.decode(stream) if (f.pts or 0) + (f.duration or 1) > wanted)
    except OSError as error:
        raise NoFrame(Status.FAILED, f"The video {view.photo.file} cannot be read: {error.strerror}.") from error
    except (av.FFmpegError, StopIteration) as error:
        raise NoFrame(Status.UNUSABLE, "The video is damaged here.") from error
    image = frame.to_image().rotate(frame.rotation, expand=True)
    return capped(image, size) if view.yaw is None else cut_view(image, view.yaw, size)


def _seconds(view: View) -> float:
    return float(view.photo.image_id.rpartition("@")[2])


def _track_beside(video: Path) -> Path:
    tracks = [path for path in video.parent.iterdir() if path.suffix.lower() == ".gpx" and path.stem == video.stem]
    if not tracks:
        raise InputError(f"{video.name} needs a GPX track. Put it beside the video as {video.stem}.gpx, or give --gpx.")
    return tracks[0]

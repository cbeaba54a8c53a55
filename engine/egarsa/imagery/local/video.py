"""Forward-facing video as an imagery source. Only the chosen frames are decoded."""

from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np
from PIL import Image

from egarsa.domain import Network, Photo, Station, Status, View
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import Floats
from egarsa.imagery.local.clips import place_clips
from egarsa.imagery.local.video_clock import SLACK_S, time_zone
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.panorama import cut_view
from egarsa.imagery.registry import VIDEO
from egarsa.imagery.source import NoFrame, Search, Source, view_of
from egarsa.io.digest import file_digest
from egarsa.io.images import capped

# Frames are named by the tenth of a second, and offered this far apart.
TICK_S, STEP_M = 0.1, 5


class Video(Source):
    name = VIDEO
    workers = 2

    def __init__(self, paths: list[Path], options: ImageryOptions, feedback: Feedback) -> None:
        self.zone = time_zone(options.time_zone) if options.time_zone else UTC
        # These are by the hash of their content.
        clips = place_clips([path.resolve() for path in paths], options, feedback)
        self.clips = {file_digest(clip.path): clip for clip in clips}
        self.seconds = {}
        for content, clip in self.clips.items():
            if clip.track.path != clip.path:
                began = datetime.fromtimestamp(clip.start, UTC)
                feedback.info(f"{clip.path.name} is taken to begin at {began:%Y-%m-%d %H:%M:%S} UTC.")
            seconds = np.arange(int(clip.duration_s / TICK_S)) * TICK_S
            self.seconds[content] = seconds[clip.track.knows(clip.start + clip.speed * seconds)]
            if (lost := (len(seconds) - len(self.seconds[content])) * TICK_S) > SLACK_S:
                feedback.warning(
                    f"{lost:.0f} s of {clip.path.name} lie outside its track or in a gap of it, and are not used."
                )

    def drives(self, step_m: float = STEP_M) -> list[Photo]:
        photos = []
        for content, clip in self.clips.items():
            seconds = self.seconds[content]
            steps = clip.track.metres_at(clip.start + clip.speed * seconds) // step_m
            photos += self._photos(content, seconds[np.unique(steps, return_index=True)[1]])
        return photos

    def search(self, network: Network, stations: list[Station]) -> Search:
        return Search(self.drives(min(STEP_M, network.spacing_m / 2)))

    def recall(self, held: list[View]) -> list[View]:
        """They are placed afresh, since the track or the clock may have been corrected."""
        recalled = []
        for view in super().recall(held):
            content, seconds = view.photo.image_id.rpartition("@")[0], np.array([_seconds(view)])
            if (clip := self.clips.get(content)) and clip.track.knows(clip.start + clip.speed * seconds)[0]:
                recalled.append(view_of(self._photos(content, seconds)[0], view.yaw))
        return recalled

    def fetch(self, view: View, size: int) -> Image.Image:
        return decode(view, size)

    def _photos(self, content: str, seconds: Floats) -> list[Photo]:
        clip = self.clips[content]
        times = clip.start + clip.speed * seconds
        return [
            Photo(
                VIDEO,
                f"{content}@{second:.1f}",
                *place,
                captured=datetime.fromtimestamp(time, self.zone).date().isoformat() if clip.is_dated else None,
                file=str(clip.path),
                panorama=clip.is_panorama,
                sequence=str(clip.track.path),
                taken=time,
                from_track=True,
                course=place[2],
            )
            for second, time, place in zip(seconds.tolist(), times.tolist(), clip.track.places_at(times), strict=True)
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

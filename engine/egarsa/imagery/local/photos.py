"""The user's own photos as an imagery source."""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from PIL import ExifTags, Image

from egarsa.domain import Network, Photo, Station, Status, View
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import turn
from egarsa.imagery.headings import with_headings
from egarsa.imagery.local.cameras import with_cameras_apart, without_side_cameras
from egarsa.imagery.panorama import is_panorama, open_view
from egarsa.imagery.quality import SHARPNESS_PIXELS, reading_an_image, sharpness
from egarsa.imagery.registry import PHOTOS
from egarsa.imagery.source import NoFrame, Search, Source, view_of
from egarsa.io.digest import digest, file_digest
from egarsa.io.images import UNREADABLE, open_upright


class OwnPhotos(Source):
    name = PHOTOS
    # Few, since a large image takes hundreds of megabytes to decode.
    workers = 2

    def __init__(self, photos: list[Photo], feedback: Feedback | None = None) -> None:
        self.photos, feedback = without_side_cameras(with_headings(with_cameras_apart(photos))), feedback or Feedback()
        compassed = {photo.file for photo in photos if photo.heading and not photo.from_track}
        if stuck := [photo.file for photo in self.photos if photo.from_track and photo.file in compassed]:
            feedback.warning(
                f"{len(stuck):,} photo(s), such as {stuck[0]}, all have one heading, which does not fit their track. "
                "They are taken to look in the direction of travel."
            )
        for fault, count in Counter(photo.fault for photo in self.photos if photo.fault).items():
            feedback.warning(f"{count:,} photo(s) are not used. For each of them: {fault}")

    def drives(self) -> list[Photo]:
        return self.photos

    def sharpness(self, photo: Photo) -> float | None:
        try:
            return sharpness(open_upright(Path(str(photo.file)), SHARPNESS_PIXELS))
        except (*UNREADABLE, Image.DecompressionBombError):
            return None

    def search(self, network: Network, stations: list[Station]) -> Search:
        return Search(self.photos)

    def views(self, photo: Photo, road_heading: float) -> list[View]:
        return super().views(_identified(photo), road_heading)

    def recall(self, held: list[View]) -> list[View]:
        """A photo may since have been moved, edited, or given another place or heading."""
        by_file = {photo.file: photo for photo in reversed(self.photos)}
        # For a folder that was moved. The content must still match.
        by_name = {_name_and_place(photo): photo for photo in reversed(self.photos)}
        recalled = []
        for view in super().recall(held):
            if photo := by_file.get(view.photo.file) or by_name.get(_name_and_place(view.photo)):
                photo = _identified(photo)
                if photo.pixels and photo.pixels == view.photo.pixels:
                    photo = replace(photo, image_id=view.photo.image_id)
                now = view_of(photo, (view.yaw or 0) if photo.panorama else None)
                aimed_anew = photo.panorama and not photo.from_track and _differ(now.heading, view.heading)
                if now.frame_id == view.frame_id and not aimed_anew:
                    recalled.append(now)
        return recalled

    def fetch(self, view: View, size: int) -> Image.Image:
        path = Path(str(view.photo.file))
        try:
            # A file that cannot be read now may be readable later, so it is not taken for a damaged one.
            changed = file_digest(path) != view.photo.image_id and not (
                view.photo.pixels and pixel_digest(path) == view.photo.pixels
            )
        except OSError as error:
            raise NoFrame(Status.FAILED, f"The file {path} cannot be read: {error.strerror}.") from error
        if changed:
            raise NoFrame(Status.FAILED, f"The file {path} has changed since it was chosen.")
        with reading_an_image():
            return open_view(path, view.yaw, size)


def _name_and_place(photo: Photo) -> tuple[str, float, float]:
    return PureWindowsPath(str(photo.file)).name, photo.longitude, photo.latitude


def _differ(one: float | None, other: float | None) -> bool:
    return one != other if one is None or other is None else abs(turn(one, other)) > 1


def _identified(photo: Photo) -> Photo:
    """With the hash of its content, and its kind. Both are slow, so only photos that are chosen get them."""
    path = Path(str(photo.file))
    panorama = photo.panorama
    if panorama is None:
        try:
            with Image.open(path) as image:
                panorama = is_panorama(image)
        except UNREADABLE:
            panorama = False
    return replace(photo, image_id=file_digest(path), pixels=pixel_digest(path), panorama=panorama)


def pixel_digest(path: Path) -> str | None:
    """A photo manager rewrites a JPEG's tags, and leaves the compressed picture after them as it is."""
    try:
        with path.open("rb") as file, Image.open(file, formats=["JPEG"]) as image:
            return digest(
                hashlib.file_digest(file, "sha256").hexdigest(), image.getexif().get(ExifTags.Base.Orientation, 1)
            )
    except (*UNREADABLE, Image.DecompressionBombError):
        return None

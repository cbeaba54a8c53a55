"""The user's own photos as an imagery source."""

from dataclasses import replace
from pathlib import Path

from PIL import Image

from egarsa.digest import digest, file_digest
from egarsa.feedback import Feedback
from egarsa.imagery.panorama import cut_view, is_panorama
from egarsa.imagery.photo_folder import SOURCE, read_folder
from egarsa.imagery.photo_table import read_table
from egarsa.imagery.source import NoFrame, Search, turn
from egarsa.pictures import UNREADABLE, capped, open_upright
from egarsa.survey import Frame, Network, Photo, Placement, Status

DAMAGED = "The file is damaged, or is not an image."


class OwnPhotos:
    name = SOURCE
    billed = False

    def __init__(self, path: Path, folder: Path | None, feedback: Feedback) -> None:
        self.photos = read_folder(path, feedback) if path.is_dir() else read_table(path, folder, feedback)
        # Cameras without a compass write 0.
        if not any(photo.heading for photo in self.photos):
            self.photos = [replace(photo, heading=None) for photo in self.photos]

    def search(self, network: Network, held: list[Photo], feedback: Feedback) -> Search:
        return Search(self.photos)

    def frame(self, photo: Photo, placement: Placement) -> Frame:
        path = Path(str(photo.file))
        photo = replace(photo, image_id=file_digest(path))
        try:
            with Image.open(path) as image:
                photo = replace(photo, panorama=is_panorama(image) if photo.panorama is None else photo.panorama)
        except UNREADABLE:
            return Frame(digest(SOURCE, photo.image_id), placement, Status.UNUSABLE, DAMAGED, photo)

        heading, yaw = photo.heading, None
        if photo.panorama:
            # With no heading, the centre is taken to look along the road, as on a vehicle's roof.
            yaw = 0
            if photo.heading is not None:
                # The way along the road that is nearer the camera's own, whichever way the line was drawn.
                yaw = round((turn(photo.heading, placement.road_heading) + 90) % 180 - 90)
                heading = (photo.heading + yaw) % 360
        return Frame(digest(SOURCE, photo.image_id, yaw), placement, photo=photo, heading=heading)

    def fetch(self, frame: Frame, size: int) -> Image.Image:
        photo = frame.photo
        assert photo and photo.file
        if not Path(photo.file).is_file():
            raise NoFrame(Status.FAILED, f"The file {photo.file} is no longer there.")
        try:
            image = open_upright(Path(photo.file), 2 * size if photo.panorama else size)
        except UNREADABLE as error:
            raise NoFrame(Status.UNUSABLE, DAMAGED) from error
        if not photo.panorama:
            return capped(image, size)
        return cut_view(image, turn(photo.heading or 0, frame.heading or 0), size)

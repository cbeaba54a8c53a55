"""Giving each station its one best frame."""

from collections import defaultdict

from egarsa.digest import digest
from egarsa.imagery.source import NoFrame, Search, Source, turn
from egarsa.survey import Frame, Network, Photo, Placement, Station, Status

# Farther than this from the road's direction, either way along it, a flat photo shows the roadside.
MAX_TURN = 60


def choose_frames(network: Network, source: Source, search: Search, held: list[Photo]) -> list[Frame]:
    """One frame a station, in order. A photo can serve only its nearest station, and only once."""
    candidates: dict[str, list[tuple[Photo, Placement]]] = defaultdict(list)
    for photo in search.photos:
        if placement := network.place(photo.longitude, photo.latitude):
            candidates[placement.station.station_id].append((photo, placement))
    paid_for = {photo.image_id for photo in held}

    def preference(candidate: tuple[Photo, Placement]) -> tuple[bool, float]:
        photo, placement = candidate
        along = placement.chain_m - placement.station.chain_m
        return photo.image_id not in paid_for, along**2 + placement.offset_m**2

    frames = []
    used: set[str] = set()
    for station in network.stations:
        best = None
        for photo, placement in sorted(candidates[station.station_id], key=preference):
            frame = _checked(source.frame(photo, placement))
            if frame.photo and frame.photo.image_id not in used:
                if frame.status is Status.PENDING:
                    best = frame
                    break
                best = best or frame
        if best and best.photo:
            used.add(best.photo.image_id)
        frames.append(best or _gap(station, search.unresolved.get(station.station_id)))
    return frames


def _checked(frame: Frame) -> Frame:
    if frame.heading is not None and MAX_TURN < abs(turn(frame.placement.road_heading, frame.heading)) < 180 - MAX_TURN:
        frame.status, frame.reason = Status.UNUSABLE, "The photo looks across the road, not along it."
    return frame


def _gap(station: Station, fault: NoFrame | None) -> Frame:
    fault = fault or NoFrame(Status.NO_IMAGERY, "No photo was taken near enough to this station.")
    placement = Placement(station, station.segment_id, station.chain_m, 0.0, station.heading)
    return Frame(digest("station", station.station_id), placement, fault.status, str(fault), None, station.heading)

"""The one rule that gives stations their frames, whatever the source."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from egarsa.domain import SET_ASIDE, Frame, Network, Photo, Placement, Station, Status, View
from egarsa.errors import Stopped
from egarsa.geo.geodesy import turn
from egarsa.imagery.fetching import NOT_REACHED
from egarsa.imagery.matching import AT_JUNCTION, match
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.source import NoFrame, Search, Source
from egarsa.io.digest import text_digest

# Farther than this from the road's direction, either way along it, a photo shows the roadside.
MAX_TURN = 60
# A photo's faults, each priced in metres from the station.
METRES_A_DEGREE, METRES_A_YEAR = 0.5, 10
# What an unknown heading and an unknown date are taken for.
UNKNOWN_TURN, UNKNOWN_YEARS = 30, 3
# Of one source, at one station.
MAX_SPOILED = 5
ACROSS = "The photo looks across the road, not along it."
SPARE = "Its station has a better photo."
# So many of a station's photos are compared. One with less than this share of the best one's sharpness is smeared.
COMPARED, SMEARED = 3, 0.4
SPOILED = (Status.UNUSABLE, Status.NO_IMAGERY)

Candidate = tuple[Photo, Placement]


@dataclass(eq=False)
class _Offer:
    """What one source has."""

    source: Source
    searched: set[str] = field(default_factory=set)
    # By station id.
    candidates: dict[str, dict[str, Candidate]] = field(default_factory=lambda: defaultdict(dict))
    chosen: dict[str, list[Frame]] = field(default_factory=dict)
    # These are the photos that serve no station, with the reason, by image id.
    refused: dict[str, tuple[Photo, str]] = field(default_factory=dict)


class Chooser:
    """A photo can serve only its nearest station, and each of its views only once."""

    def __init__(self, network: Network, sources: list[Source], options: ImageryOptions) -> None:
        self.network, self.options = network, options
        self.offers = [_Offer(source) for source in sources]
        self.source_of: dict[str, Source] = {}
        self.stop: Stopped | None = None
        # By station id: searches that did not finish, and why photos that were found do not serve.
        self.unresolved: dict[str, NoFrame] = {}
        self.across: dict[str, Frame] = {}
        self.set_aside: dict[str, list[Frame]] = defaultdict(list)
        self.too_old: set[str] = set()
        self.unusable: dict[str, str] = {}

    def keep(self, held: list[View], unusable: dict[str, str], reviewed: set[str], roads: dict[str, str]) -> None:
        """Views that earlier runs worked on go first, even if better ones have appeared.

        A `reviewed` one stays even where its station has another, as after a change of spacing. `unusable` has each
        frame's reason, and `roads` the road that it was matched to.
        """
        self.unusable = {frame_id: reason for frame_id, reason in unusable.items() if reason not in (ACROSS, SET_ASIDE)}
        held = [view for view in held if unusable.get(view.frame_id) != ACROSS]
        for offer in self.offers:
            views = [view for view in offer.source.recall(held) if self._recent(view.photo)]
            photos = [view.photo for view in views]
            nearby = self.network.nearby([(photo.longitude, photo.latitude) for photo in photos])
            for view, places, matched in zip(views, nearby, self._match_again(offer, photos), strict=True):
                if not places:
                    continue
                former = min(places, key=lambda place: place.placement.station.road != roads.get(view.frame_id))
                # That test depends on where the stations stand, and a review must outlast a change of spacing.
                if matched == AT_JUNCTION and view.frame_id in reviewed:
                    matched = None
                placement = matched or (SET_ASIDE if unusable.get(view.frame_id) == SET_ASIDE else former.placement)
                if isinstance(placement, Placement):
                    self._offer(offer, view, placement, always=view.frame_id in reviewed)
                elif view.frame_id not in self.unusable:
                    frame = Frame(view.frame_id, former.placement, view, Status.UNUSABLE, SET_ASIDE)
                    self.set_aside[frame.placement.station.station_id].append(frame)

    def fill(self) -> bool:
        """Gives a frame to each station that lacks one, or whose frame proved of no use. Whether any got one."""
        before = len(self.source_of)
        for number, offer in enumerate(self.offers):
            # A later source is asked only about the gaps that the earlier ones are known to leave.
            gaps = [
                station
                for station in self.network.stations
                if station.station_id not in self.unresolved and self._missing(station, self.offers[:number])
            ]
            self._search(offer, [station for station in gaps if station.station_id not in offer.searched])
            for station in gaps:
                if station.station_id not in self.unresolved and self._missing(station, self.offers):
                    self._choose(offer, station)
        return len(self.source_of) > before

    def frames(self) -> list[Frame]:
        """In order along the roads, with a row for each station that lacks a view."""
        # A file that a table lists in two places is shown once.
        shown = set(self.source_of)
        return [frame for station in self.network.stations for frame in self._frames_at(station, shown)]

    def newer_photos(self, held: set[str]) -> int:
        """Counts the photos that are newer than the `held` frame of their station."""
        return sum(
            (photo.captured or "") > max(dates)
            for offer in self.offers
            for station_id, frames in offer.chosen.items()
            if any(frame.frame_id in held for frame in frames)
            if (dates := [frame.view.photo.captured for frame in frames if frame.view and frame.view.photo.captured])
            for photo, _ in offer.candidates.get(station_id, {}).values()
        )

    def stations_with_another_way(self) -> int:
        """Counts the stations that also have an ordinary photo which faces the other way from their frame."""
        count = 0
        for offer in self.offers:
            for station_id, frames in offer.chosen.items():
                served = {_looks_back(frame) for frame in frames if frame.status not in SPOILED}
                count += len(served) == 1 and any(
                    _is_against(photo.heading, placement) not in served
                    for photo, placement in offer.candidates.get(station_id, {}).values()
                    if not photo.panorama and photo.heading is not None and _askew(photo.heading, placement) <= MAX_TURN
                )
        return count

    def photos_found(self) -> Iterator[tuple[Photo, str | None, str | None]]:
        """Yields each photo that a search found, with its road, and with the reason if it is not used."""
        for offer in self.offers:
            yield from ((photo, None, reason) for photo, reason in offer.refused.values())
            for station_id, candidates in offer.candidates.items():
                frames = {_identity(f.view.photo): f for f in offer.chosen.get(station_id, ()) if f.view}
                for photo, placement in candidates.values():
                    frame, is_across = frames.get(_identity(photo)), _askew(photo.heading, placement) > MAX_TURN
                    passed_over = ACROSS if is_across and not photo.panorama else SPARE
                    yield photo, placement.station.road, frame.reason if frame else passed_over

    def _match_again(self, offer: _Offer, photos: list[Photo]) -> Sequence[Placement | str | None]:
        """Matches held photos together with their series. None is for one that its service does not list now."""
        if not photos:
            return []
        if not offer.source.lists_series:
            return match(self.network, [*photos, *offer.source.drives()])[: len(photos)]
        earlier = self.offers[: self.offers.index(offer)]
        stations = [station for station in self.network.stations if self._missing(station, earlier)]
        search = offer.source.search(self.network, stations)
        # `fill` reports a search that fails, if it needs one.
        if search.stop or search.unresolved:
            return [None] * len(photos)
        matched = self._sort_out(offer, stations, search)
        by_id = {photo.image_id: placement for photo, placement in zip(search.photos, matched, strict=True)}
        return [by_id.get(photo.image_id) for photo in photos]

    def _search(self, offer: _Offer, stations: list[Station]) -> None:
        if not stations:
            return
        if self.stop:
            self.unresolved |= {station.station_id: NoFrame(Status.PENDING, NOT_REACHED) for station in stations}
            return
        search = offer.source.search(self.network, stations)
        self.unresolved |= search.unresolved
        self.stop = search.stop
        self._sort_out(offer, stations, search)

    def _sort_out(self, offer: _Offer, stations: list[Station], search: Search) -> list[Placement | str]:
        """Makes each photo a candidate at its station, or notes why not. Returns what the matching said of each."""
        offer.searched.update(station.station_id for station in stations)
        matched = match(self.network, search.photos)
        for photo, placement in zip(search.photos, matched, strict=True):
            if isinstance(placement, str):
                offer.refused[photo.image_id] = photo, placement
            elif self._recent(photo):
                offer.candidates[placement.station.station_id].setdefault(photo.image_id, (photo, placement))
            else:
                self.too_old.add(placement.station.station_id)
                offer.refused[photo.image_id] = photo, f"It is undated, or from before {self.options.since}."
        return matched

    def _choose(self, offer: _Offer, station: Station) -> None:
        candidates = list(offer.candidates.get(station.station_id, {}).values())
        newest = max((_year(photo) or 0 for photo, _ in candidates), default=0)
        # One dark frame is seldom alone, so other series are tried before its neighbours.
        spoiled = {f.view.photo.sequence for f in self._spoiled(offer, station) if f.view}
        candidates.sort(key=lambda c: (c[0].sequence in spoiled, _cost(c, newest), c[0].image_id))
        for photo, placement in _sharp_first(candidates, offer.source):
            if not self._missing(station, self.offers) or len(self._spoiled(offer, station)) >= MAX_SPOILED:
                return
            # A panorama that is of no use one way is not tried the other way.
            for view in offer.source.views(photo, placement.road_heading)[: 1 + self.options.both_directions]:
                self._offer(offer, view, placement)

    def _offer(self, offer: _Offer, view: View, placement: Placement, always: bool = False) -> None:
        station, frame = placement.station, Frame(view.frame_id, placement, view)
        if view.frame_id in self.source_of:
            return
        if _askew(view.heading, placement) > MAX_TURN:
            frame.status, frame.reason = Status.UNUSABLE, ACROSS
            self.across.setdefault(station.station_id, frame)
            return
        if view.frame_id in self.unusable:
            frame.status, frame.reason = Status.UNUSABLE, self.unusable[view.frame_id]
        elif not always and _looks_back(frame) not in self._missing(station, self.offers):
            return
        offer.chosen.setdefault(station.station_id, []).append(frame)
        self.source_of[view.frame_id] = offer.source

    def _missing(self, station: Station, offers: list[_Offer]) -> set[bool]:
        """The directions in which these sources still owe the station a frame: True is against the chainage."""
        frames = [frame for offer in offers for frame in offer.chosen.get(station.station_id, ())]
        served = {_looks_back(frame) for frame in frames if frame.status not in SPOILED}
        return {False, True} - served if self.options.both_directions or not served else set()

    def _spoiled(self, offer: _Offer, station: Station) -> list[Frame]:
        return [frame for frame in offer.chosen.get(station.station_id, ()) if frame.status in SPOILED]

    def _recent(self, photo: Photo) -> bool:
        since = self.options.since
        return not since or (photo.captured is not None and photo.captured >= since[: len(photo.captured)])

    def _frames_at(self, station: Station, shown: set[str]) -> Iterator[Frame]:
        key = station.station_id
        frames = [frame for offer in self.offers for frame in offer.chosen.get(key, ())]
        frames += [frame for frame in self.set_aside.get(key, ()) if frame.frame_id not in self.source_of]
        yield from frames
        if not self.offers:
            yield _gap(station, Status.PENDING, "No imagery has been searched yet.")
        elif not (missing := self._missing(station, self.offers)):
            return
        elif fault := self.unresolved.get(key):
            yield _gap(station, fault.status, str(fault))
        elif len(missing) == 1:
            yield _gap(station, Status.NO_IMAGERY, "No usable photo here faces the other way.")
        elif frames:
            return
        elif key in self.across and self.across[key].frame_id not in shown:
            shown.add(self.across[key].frame_id)
            yield self.across[key]
        elif key in self.too_old:
            yield _gap(station, Status.NO_IMAGERY, f"The photos here are undated, or from before {self.options.since}.")
        else:
            yield _gap(station, Status.NO_IMAGERY, "No photo was taken near enough to this station, on this road.")


def _identity(photo: Photo) -> tuple[object, ...]:
    """The id of a user's photo changes when it is chosen."""
    return photo.file, photo.longitude, photo.latitude


def _sharp_first(candidates: list[Candidate], source: Source) -> list[Candidate]:
    """Of the best few, one that is much less sharp than another goes behind them."""
    if len(candidates) < 2:
        return candidates
    figures = [source.sharpness(photo) for photo, _ in candidates[:COMPARED]]
    least = SMEARED * max(figure or 0 for figure in figures)
    order = sorted(range(len(figures)), key=lambda index: figures[index] is not None and (figures[index] or 0) < least)
    return [*(candidates[index] for index in order), *candidates[COMPARED:]]


def _cost(candidate: Candidate, newest: float) -> float:
    photo, placement = candidate
    metres = ((placement.chain_m - placement.station.chain_m) ** 2 + placement.offset_m**2) ** 0.5
    aimed_at_will = photo.panorama and photo.heading is not None and not photo.from_track
    askew = 0 if aimed_at_will else UNKNOWN_TURN if photo.heading is None else _askew(photo.heading, placement)
    year = _year(photo)
    return metres + METRES_A_DEGREE * askew + METRES_A_YEAR * (newest - year if year else UNKNOWN_YEARS)


def _year(photo: Photo) -> float | None:
    return int(photo.captured[:4]) + int(photo.captured[5:7] or 6) / 12 if photo.captured else None


def _askew(heading: float | None, placement: Placement) -> float:
    """Degrees from the road's line, whichever way along it."""
    return 0 if heading is None else 90 - abs(90 - abs(turn(placement.road_heading, heading)))


def _looks_back(frame: Frame) -> bool:
    if not frame.view or frame.view.heading is None:
        return bool(frame.view and frame.view.yaw == 180)
    return _is_against(frame.view.heading, frame.placement)


def _is_against(heading: float, placement: Placement) -> bool:
    return abs(turn(placement.road_heading, heading)) > 90


def _gap(station: Station, status: Status, reason: str) -> Frame:
    placement = Placement(station, station.segment_id, station.chain_m, 0.0, station.heading)
    return Frame(text_digest(station.station_id), placement, None, status, reason)

"""What is known of each imagery service. `sources.json` declares it, for the plugin too."""

import json
from dataclasses import dataclass, field
from importlib.resources import files
from urllib.parse import quote

# The user's own imagery, which is free, may be stored, and is named by its path.
PHOTOS, VIDEO = "photos", "video"


@dataclass(frozen=True)
class ServiceEntry:
    name: str
    title: str
    # The full name of its subclass of OnlineSource. It is imported only when it is used.
    source_class: str
    # Its place in the plugin's list of imagery. Saved Processing models hold this number, so it never changes.
    processing_index: int
    # A web page that shows one image.
    link: str
    # Its name in the plugin's list, if that is not the title.
    label: str | None = None
    # The labels of its keys. Each is read from the variable of its name, with EGARSA_ in front.
    keys: dict[str, str] = field(default_factory=dict)
    # These are pairs, since a scanner takes a mapping from the word secret for a leaked one.
    optional_keys: list[tuple[str, str]] = field(default_factory=list)
    usd_per_image: float = 0
    free_images_a_month: int = 0
    may_be_stored: bool = True
    # What the user must know before using it.
    terms: str | None = None

    def price(self, images: int) -> str:
        return (
            f"{images:,} {self.title} images: at most USD {images * self.usd_per_image:,.2f} at the list price, "
            f"less what is left of the free {self.free_images_a_month:,} a month"
        )


SERVICES = {
    name: ServiceEntry(name, source_class=entry.pop("class"), **entry)
    for name, entry in json.loads((files("egarsa.imagery") / "sources.json").read_bytes()).items()
}
DEFAULT_BUDGET = 10_000


def is_billed(source: str) -> bool:
    return source in SERVICES and SERVICES[source].usd_per_image > 0


def may_be_stored(source: str | None) -> bool:
    return source not in SERVICES or SERVICES[source].may_be_stored


def link(source: str, image_id: str, heading: float | None) -> str | None:
    return SERVICES[source].link.format(image=quote(image_id, safe=""), heading=heading) if source in SERVICES else None

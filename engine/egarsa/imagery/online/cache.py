"""Openly licensed images, kept for reviews and reruns. Street View's never come here."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress

import diskcache

from egarsa.errors import InputError
from egarsa.io.paths import cache_folder

DEFAULT_GB = 5


class ImageCache:
    def __init__(self) -> None:
        self.folder = cache_folder() / "images"
        given = os.environ.get("EGARSA_CACHE_GB") or str(DEFAULT_GB)
        if not given.replace(".", "", 1).isdecimal():
            raise InputError(f"EGARSA_CACHE_GB must be a number of gigabytes, such as 5 or 0.5, not {given!r}.")
        self.limit = int(float(given) * 1e9)
        try:
            self.store = diskcache.Cache(self.folder, size_limit=self.limit, eviction_policy="least-recently-used")
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"The cache {self.folder} cannot be opened: {error}. Set EGARSA_CACHE.") from error
        # A panorama's two views are asked for at the same moment, and share one download.
        self.locks = [threading.Lock() for _ in range(1024)]

    def get(self, key: str, download: Callable[[], bytes]) -> bytes:
        with self.locks[hash(key) % len(self.locks)]:
            if (content := self.store.get(key, retry=True)) is None:
                content = download()
                # A full disk here must not cost the image.
                with suppress(OSError, sqlite3.OperationalError):
                    self.store.set(key, content, retry=True)
        return content

    def forget(self, key: str) -> None:
        self.store.delete(key, retry=True)

    def describe(self) -> str:
        used, limit = self.store.volume() / 1e9, self.limit / 1e9
        return f"{self.folder} holds {len(self.store):,} image(s), {used:.2f} of at most {limit:g} GB."

    def clear(self) -> None:
        self.store.clear(retry=True)

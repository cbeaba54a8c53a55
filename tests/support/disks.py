"""A disk that fills up."""

import signal
from contextlib import contextmanager

import pytest


@contextmanager
def room_for(size):
    """No file can grow past so many bytes, here or in a process that is started meanwhile."""
    resource = pytest.importorskip("resource", reason="Windows cannot limit a file's size")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)

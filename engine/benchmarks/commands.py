"""Timing a whole command, with its start-up and its peak memory."""

import os
import subprocess
import sys
import time
from typing import Any

Figures = dict[str, Any]


def run(*arguments: object, **variables: str) -> Figures:
    """Through a small parent, since a child starts with its parent's peak memory."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", measure, sys.executable, "-m", "egarsa", *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return {"seconds": round(time.perf_counter() - started, 1), "peak_mb": int(done.stdout) * 1024 // 10**6}

"""Python's garbage collector, in a process that is leaklab's own."""

from __future__ import annotations

import atexit
import gc


def collect_seldom() -> None:
    """Modules and findings are lasting objects, which it would keep visiting, even at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

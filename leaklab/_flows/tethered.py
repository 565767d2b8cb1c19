"""Snakemake, which stops with its jobs once `leaklab run` has gone, even by SIGKILL."""

from __future__ import annotations

import os
import signal
import threading
import time

from leaklab._support.collecting import collect_seldom

#: In seconds: how long it may take to cancel its jobs on a cluster.
_GRACE = 10


def _stop_when_input_ends() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGINT)
    time.sleep(_GRACE)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    collect_seldom()
    from snakemake.cli import main

    # A shell's background job inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_stop_when_input_ends, daemon=True).start()
    try:
        main()
    finally:
        # Its scheduler leaves a timer running, for which Python would wait a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()

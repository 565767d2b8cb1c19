"""How a process of leaklab's ends when it is stopped, or when it crashes."""

from __future__ import annotations

import os
import signal
import sys
import traceback

from leaklab.errors import LeaklabError


def leave_cleanly_on_signals() -> None:
    """Leaving by an exception removes partial files and ends emulators."""
    for name in ("SIGTERM", "SIGHUP"):
        # `nohup` has the hang-up ignored.
        if (ending := getattr(signal, name, None)) and signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))


def crash(error: BaseException) -> LeaklabError:
    """One line for what nobody expected."""
    if os.environ.get("LEAKLAB_TRACEBACK"):
        traceback.print_exception(error)
    said = " ".join(str(error).split())[:300]
    return LeaklabError(
        f"leaklab crashed ({type(error).__name__}: {said}), so there is no verdict; set "
        "LEAKLAB_TRACEBACK=1 to see where"
    )

"""What a run concludes, and how often it may be wrong."""

from __future__ import annotations

from typing import Literal

Verdict = Literal["leak", "clean", "inconclusive"]
#: The chance that a whole assessment reports a leak where there is none.
FALSE_ALARM = 1e-5

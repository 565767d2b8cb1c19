"""What an attacker can tell unaided: the key if it is sure, and else where the doubt lies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab._attacks import ranking
from leaklab._attacks.hypotheses import Hypotheses
from leaklab._attacks.request import Derived, Intermediate
from leaklab._attacks.subkeys import SubKey
from leaklab._inputs.population import Values

#: A key that no public data can confirm is reported only above this confidence.
_CONVINCING = 0.99
_LISTED = 8


@dataclass(frozen=True)
class Conclusion:
    key: bytes | None
    derived: Derived | None
    """What the guessed bytes are, if not the secret itself."""
    verdict: str
    details: dict[str, Any]


def best_guess(subkeys: Sequence[SubKey], scores: ranking.Scores, size: int) -> NDArray[np.uint8]:
    pieces = (
        s.placed(np.array([each.argmax()]), size)[0]
        for s, each in zip(subkeys, scores, strict=False)
    )
    return np.asarray(np.bitwise_or.reduce([np.zeros(size, np.uint8), *pieces]))


def conclude(
    scores: ranking.Scores, hypotheses: Hypotheses, aim: Intermediate, seen: Values
) -> Conclusion:
    """`seen` holds the public buffers of some attacked traces."""
    subkeys, guess = hypotheses.subkeys, best_guess(hypotheses.subkeys, scores, aim.size)
    attacked = np.isin(np.arange(8 * aim.size), [bit for each in subkeys for bit in each.bits])
    # Hex digits put a byte's high bits first.
    has_digit = attacked.reshape(-1, 2, 4)[:, ::-1].reshape(-1, 4).max(axis=1)
    text = "".join(
        d if known else "?" for d, known in zip(guess.tobytes().hex(), has_digit, strict=True)
    )
    is_sure = ranking.certainties(scores) > _CONVINCING
    doubtful = [subkey.name for subkey, sure in zip(subkeys, is_sure, strict=True) if not sure]
    tops = (np.flatnonzero(each == each.max()) for each in scores)
    ties = {
        subkey.name: [f"{value:02x}" for value in top]
        for subkey, top in zip(subkeys, tops, strict=True)
        if 1 < len(top) <= _LISTED
    }
    details = {"best_guess": text, "doubtful": doubtful, "ties": ties}
    doubt = f"the best guess{f' at {aim.derived.name}' if aim.derived else ''} is {text}"
    doubt += _doubt(doubtful, ties, len(subkeys))
    if aim.secret in seen:
        verdict = "each trace has its own key, so only ranks are given"
        return Conclusion(None, aim.derived, verdict, details)
    if not attacked.all():
        return Conclusion(
            None, aim.derived, f"a part of {aim.secret} was attacked: {doubt}", details
        )
    for derived in (aim.derived, *aim.may_be):
        key = derived.secret(guess.tobytes()) if derived else guess.tobytes()
        if aim.confirm(key, seen):
            origin = f", worked back from {derived.name}," if derived else ""
            return Conclusion(key, derived, f"the best key{origin} gives the known output", details)
    key = aim.derived.secret(guess.tobytes()) if aim.derived else guess.tobytes()
    if aim.confirm(key, seen) is not None:
        verdict = f"the best key does not give the known output: {doubt}"
        return Conclusion(None, aim.derived, verdict, details)
    if ranking.confidence(scores) > _CONVINCING:
        verdict = "one key stands out, though no output is known to confirm it"
        return Conclusion(key, aim.derived, verdict, details)
    return Conclusion(None, aim.derived, f"no key stands out: {doubt}", details)


def _doubt(doubtful: list[str], ties: dict[str, list[str]], subkeys: int) -> str:
    def listed(items: list[str]) -> str:
        more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
        return ", ".join(items[:_LISTED]) + more

    others = [name for name in doubtful if name not in ties]
    text = ""
    if ties:
        tied = [f"{name} is {' or '.join(values)}" for name, values in ties.items()]
        text += f"; the labels cannot tell whether {listed(tied)}"
    if others:
        text += f"; in doubt: {'all of it' if len(others) == subkeys > 1 else listed(others)}"
    return text

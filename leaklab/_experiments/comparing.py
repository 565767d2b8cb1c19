"""Where a replayed result departs from the recorded one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

#: Statistics are exact, but the last digits of a quotient may differ between processors.
_ROUNDING = 1e-9
#: How far a trained attack's figure may move: the greater of these, absolute and relative.
TRAINING_ABSOLUTE, TRAINING_RELATIVE = 0.05, 0.5
#: These say where a run was made, or come from single-precision sums, and decide nothing.
_INCIDENTAL = {
    "target",
    "model",
    "coefficients",
    "engine",
    "notes",
    "source",
    "confidence",
    "stand_ins",
}
#: What was measured. The rest of a result is what one version made of it.
_MEASURED = {
    *("traces", "samples", "instructions", "cycles", "history", "max_finite_t", "chance"),
    *("key", "best_guess", "keys", "metrics", "curve"),
}
#: Worked out from scores that the other figures pin, by a method that a version may improve.
_ESTIMATED = "key_rank_bits"
#: The lists of places, and the statistic that each place has.
_BY_PLACE = {"findings": "t", "peaks": "snr"}


def compare(
    recorded: Mapping[str, Any], replayed: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """The measurements that differ, and then the words and judgements that do."""
    measured: list[str] = []
    judged: list[str] = []
    for key in (key for key in recorded if key not in _INCIDENTAL and key not in _BY_PLACE):
        for line in differences(recorded[key], replayed.get(key), f"result.{key}"):
            (measured if key in _MEASURED and _ESTIMATED not in line else judged).append(line)
    for key, statistic in _BY_PLACE.items():
        before, now = (_by_place(each.get(key) or []) for each in (recorded, replayed))
        judged += [f"the {place} is no longer listed" for place in before if place not in now]
        judged += [f"the {place} is newly listed" for place in now if place not in before]
        for place in (place for place in before if place in now):
            is_same_test = _test_of(before[place]) == _test_of(now[place])
            for name in before[place]:
                found = differences(
                    before[place][name], now[place].get(name), f"{name} of the {place}"
                )
                (measured if name == statistic and is_same_test else judged).extend(found)
    return measured, judged


def _by_place(entries: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    def place(entry: dict[str, Any]) -> str:
        address, kind = entry.get("address"), entry.get("kind")
        where = f"{address:#010x}" if isinstance(address, int) else f"sample {entry.get('sample')}"
        return f"{kind} finding at {where}" if kind else f"peak at {where}"

    return {place(entry): entry for entry in entries if isinstance(entry, dict)}


def _test_of(entry: Mapping[str, Any]) -> tuple[Any, ...]:
    """A place reports its strongest test, which another version may choose differently."""
    return entry.get("order"), bool(entry.get("partner")), bool(entry.get("t_reason"))


def differences(recorded: Any, replayed: Any, place: str = "result") -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        # A later release may add keys.
        for key in (key for key in recorded if key not in _INCIDENTAL):
            yield from differences(recorded[key], replayed.get(key), f"{place}.{key}")
    elif isinstance(recorded, list) and isinstance(replayed, list):
        if len(recorded) != len(replayed):
            yield f"{place} had {len(recorded)} entries, and now has {len(replayed)}"
        else:
            for index, pair in enumerate(zip(recorded, replayed, strict=True)):
                yield from differences(*pair, f"{place}[{index}]")
    elif place.startswith("file of") or place.endswith(".file"):
        # An experiment keeps no local folders.
        if len({PureWindowsPath(str(each)).name for each in (recorded, replayed)}) > 1:
            yield _changed(place, recorded, replayed)
    elif not _is_close(recorded, replayed, _ROUNDING, _ROUNDING):
        yield _changed(place, recorded, replayed)


def beyond_training(recorded: Mapping[str, Any], replayed: Mapping[str, Any]) -> Iterator[str]:
    """Training rounds differently on another processor, so only the outcome is compared."""
    yield from differences(recorded.get("key"), replayed["key"], "result.key")
    for name, value in recorded.get("metrics", {}).items():
        now = replayed["metrics"].get(name)
        is_share = name.endswith(("accuracy", "success"))
        if not _is_close(value, now, TRAINING_ABSOLUTE, 0 if is_share else TRAINING_RELATIVE):
            yield _changed(f"result.metrics.{name}", value, now)


def _is_close(first: Any, second: Any, absolute: float, relative: float) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        is_whole = isinstance(first, int) and isinstance(second, int) and absolute == _ROUNDING
        return math.isclose(first, second, abs_tol=absolute, rel_tol=0 if is_whole else relative)
    return bool(first == second)


def _changed(place: str, recorded: Any, replayed: Any) -> str:
    return f"{place} was {str(recorded)[:80]}, and is now {str(replayed)[:80]}"


def outcome(result: Mapping[str, Any]) -> dict[str, Any]:
    """The few figures that are shown side by side."""
    names = ("target", "compiler", "opt", "core", "engine", "model", "noise", "seed", "masks")
    figures = {name: result[name] for name in (*names, "verdict", "max_t", "key") if name in result}
    counts = {name: len(result[name]) for name in ("findings",) if name in result}
    peaks = {"peak_snr": result["peaks"][0]["snr"]} if result.get("peaks") else {}
    return figures | counts | peaks | dict(result.get("metrics", {}))

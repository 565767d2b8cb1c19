"""What the tracker reached, and whether that is enough for a pass."""

from __future__ import annotations

from collections import defaultdict

from leaklab._findings.coverage import Coverage, Unreached
from leaklab._findings.finding import place_of
from leaklab._target.firmware import Firmware
from leaklab._target.objects import bundle_folder
from leaklab._target.target import Target
from leaklab._timing.secrets import Secrets
from leaklab._timing.tracking import Report

_MOST_NAMED = 4


def named(names: list[str] | tuple[str, ...]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def coverage_of(target: Target, report: Report) -> Coverage:
    firmware, counts = target.firmware, report["counts"]
    frames = firmware.locate(report["handled"]).values()
    functions = {frame.function.partition(".")[0] for each in frames for frame in each}
    # Without debug data a name may end in a compiler's suffix, as in `f.constprop.0`.
    holders = {each[-1].function for each in frames}
    untaken = firmware.locate(report["untaken"])
    runtime = bundle_folder() / "common" / "runtime"
    is_users = target.compiler and not target.path.resolve().is_relative_to(bundle_folder())
    own = {each[-1].function for each in frames if (each[-1].file or "").startswith(str(runtime))}
    return Coverage(
        functions=tuple(sorted(functions)),
        instructions=len(report["handled"]),
        unreached=_unreached(firmware, dict(report["unreached"])),
        untaken=tuple(
            place_of(firmware, a) for a in sorted(untaken) if untaken[a][-1].function in holders
        ),
        stand_ins=tuple(sorted(own)) if is_users else (),
        runs=counts["given"],
        searched=counts["searched"],
        forced=counts["forced"],
    )


def _unreached(firmware: Firmware, behind: dict[int, int]) -> tuple[Unreached, ...]:
    frames, by_function = firmware.locate([*behind, *behind.values()]), defaultdict(list)
    for address in behind:
        by_function[frames[address][-1].function].append(address)
    found = [
        Unreached(
            function,
            frames[first][-1].file,
            frames[first][-1].line,
            first,
            1 + len(rest),
            place_of(firmware, behind[first]),
        )
        for function, (first, *rest) in by_function.items()
    ]
    return tuple(sorted(found, key=lambda each: (-each.instructions, each.address)))


def never_read(target: Target, secrets: Secrets, report: Report, *, thorough: bool) -> list[str]:
    """An accelerator reads memory unseen, so with one nothing is known."""
    if target.manifest.memory.accelerators:
        return []
    unread = [name for name in secrets.buffers if not secrets.label(name) & report["read"]]
    if unread and (thorough or len(unread) == len(secrets.buffers)):
        return [
            f"the firmware never read the secret {named(unread)}; check `args`, `setup`, the "
            "buffer's role, and that the inputs are valid"
        ]
    if not report["read_in_call"]:
        return [
            "the secret was read in `setup`, but the call never handled it or anything made from "
            "it; check `args`"
        ]
    return []


def mostly_unreached(coverage: Coverage) -> list[str]:
    missed = sum(each.instructions for each in coverage.unreached)
    if missed <= coverage.instructions:
        return []
    gate = coverage.unreached[0].behind
    place = f"{gate.function} ({gate.file}:{gate.line})" if gate.file else f"{gate.address:#x}"
    return [
        f"most of the code that handles the secret never ran: {missed} instructions in "
        f"{named([each.function for each in coverage.unreached])} against {coverage.instructions} "
        f"that did, behind the branch in {place}; give inputs that pass it with `fixed`, `file` or "
        "a `generator`"
    ]


def inlined_window(target: Target, window: str | None, report: Report) -> list[str]:
    """A window opens where its function is entered, which an inlined copy never is."""
    if not window or ".." in window or "#" in window:
        return []
    frames = target.firmware.locate(report["handled"]).values()
    hosts = {each[-1].function for each in frames if window in [f.function for f in each[:-1]]}
    if not (hosts := hosts - {window}):
        return []
    return [
        f"`{window}` also handles the secret where it is inlined in {named(sorted(hosts))}, which "
        "is outside the window; mark it noinline, or put labels around its code"
    ]

"""A repair for the terminal: what changed, what it costs, and what is left."""

from __future__ import annotations

from collections import Counter, defaultdict

from leaklab._findings.sources import Sources
from leaklab._hardening.record import Cost, HardeningRecord, Remaining
from leaklab._report import extent, text

_MOST_LISTED = 10


def repair_lines(result: HardeningRecord) -> list[str]:
    before, after = result.before.runs[0], result.after.runs[0]
    actions = Counter(change.action for change in result.changes)
    changed = ", ".join(f"{amount:,} {action}" for action, amount in actions.most_common())
    engines = " and ".join(f"{n:,} on {engine}" for engine, n in result.equal_outputs.items())
    unseen = [f"{name} ({amount:,})" for name, amount in result.not_hardened.items()]
    lines = [text.outcome(before), f"Instructions changed: {changed or 'none'}.", ""]
    lines += [*_costs(result), "", *_remaining(result.remaining, before.listings.sources)]
    lines += [text.outcome(after), *extent.of_build(after)]
    lines += [f"Not passed: {reason}." for reason in result.reasons]
    lines.append(f"Its outputs equal the original's for random inputs: {engines}.")
    if unseen:
        lines.append(f"Not hardened, as no test ran them: instructions of {text.some(unseen, 5)}.")
    return [
        *lines,
        f"Wrote {result.manifest} and {text.count(len(result.files), 'assembly file')}.",
    ]


def _costs(result: HardeningRecord) -> list[str]:
    def row(name: str, cost: Cost) -> str:
        base = result.cost_before
        pairs = (cost.cycles, base.cycles), (cost.bytes, base.bytes)
        cells = [
            f"{now:>11,.0f} {f'{now / then - 1:+.0%}' if then and cost is not base else '':>6}"
            for now, then in pairs
        ]
        return f"  {name:17}{''.join(cells)}".rstrip()

    rows = {
        "original": result.cost_before,
        "hardened": result.cost_after,
        "wiping everywhere": result.cost_of_wiping_everywhere,
    }
    return [f"{'cycles':>30}{'bytes':>18}", *(row(n, cost) for n, cost in rows.items() if cost)]


def _remaining(remaining: list[Remaining], sources: Sources) -> list[str]:
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for each in remaining:
        groups[each.cause, each.advice][text.where(each.finding, sources)] = each.expression
    lines = []
    for (cause, advice), places in groups.items():
        lines.append(f"Not repaired ({cause}): {advice}")
        for place, expression in list(places.items())[:_MOST_LISTED]:
            lines += [f"  {place}", *[f"    | {expression}"] * bool(expression)]
        if (more := len(places) - _MOST_LISTED) > 0:
            lines.append(f"  ... and {text.count(more, 'more line')}; --json has them all.")
        lines.append("")
    return lines

"""The gate: assess each target and build, and compare with the baseline."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab._assessment.controls import assess
from leaklab._assessment.plan import Plan
from leaklab._findings.finding import in_bits
from leaklab._findings.listing import Listings
from leaklab._findings.sources import Sources
from leaklab._gate import collapse, rewriting, sections
from leaklab._gate.baseline import Key, Reviewed
from leaklab._gate.comparison import Comparison
from leaklab._gate.record import CheckedBuild, GateRecord, Judged
from leaklab._gate.review import STANDARD_ERRORS, Review
from leaklab._simulation.setup import Setup


@dataclass(frozen=True)
class Policy:
    """How findings are judged."""

    baseline: Path | None
    update: bool
    fail_above: float | None
    """In bits."""
    moved: Mapping[str, Path]
    """Where the folders in which the firmware was built are here."""
    window: str | None
    """One that the user gave."""


def judge(setups: Sequence[Setup], plan: Plan, policy: Policy) -> GateRecord:
    path = policy.baseline
    reviewed = sections.read(path) if path and path.exists() else None
    keyed = {_key(setup, plan, policy): setup for setup in setups}
    checked = [_check(key, setup, plan, policy, reviewed) for key, setup in keyed.items()]
    if path and policy.update:
        rewriting.write(path, [comparison.update(run.key) for run, comparison in checked])
    return GateRecord([run for run, _ in checked])


def _key(setup: Setup, plan: Plan, policy: Policy) -> Key:
    target, model, baseline = setup.target, setup.model, policy.baseline
    name = target.reference.spelled(baseline.resolve().parent if baseline else Path.cwd())
    # TOML cannot hold a folder's name that is not UTF-8.
    name = os.fsencode(name).decode(errors="replace")
    test = (
        [Path(model.name).name, Path(model.coefficients or "").name] if plan.power else ["timing"]
    )
    test += [
        f"order {plan.order}" * (plan.order > 1),
        "bivariate" * plan.bivariate,
        "probing" * plan.probing,
        "addresses" * plan.addresses,
        "masks off" * (not setup.masks),
        f"vary {plan.vary}" * bool(plan.vary),
        f"window {policy.window}" * bool(policy.window),
    ]
    build = " ".join(filter(None, (target.core, target.compiler, target.opt)))
    return Key(name=name, build=build, test=", ".join(filter(None, test)))


def _check(
    key: Key, setup: Setup, plan: Plan, policy: Policy, reviewed: sections.Sections | None
) -> tuple[CheckedBuild, Comparison]:
    result = assess(setup, plan)
    before, components = sections.find(reviewed or {}, key, setup.model)
    if before and not policy.update:
        result = collapse.doubted(result, before)
    listings = Listings(setup.target.firmware, Sources(setup.target.path, policy.moved))
    review = Review(before or Reviewed(**key._asdict()), components)
    comparison = Comparison(result, listings, review)
    judged = [_weighed(each, setup, policy.fail_above) for each in comparison.judged()]
    notes = [] if policy.update else _notes(comparison.review, judged)
    if reviewed and not before and not policy.update:
        notes.append(sections.absence(reviewed, key))
    absent = comparison.absent()
    return CheckedBuild(key, result, listings, judged, absent, before, notes), comparison


def _weighed(judged: Judged, setup: Setup, limit: float | None) -> Judged:
    """A leak whose effect has no size in bits is above any limit."""
    if limit is None or not judged.fails:
        return judged
    bits = in_bits(judged.path.gaps, setup.model.weights, STANDARD_ERRORS)
    return replace(judged, is_minor=bits is not None and bits <= limit)


def _notes(review: Review, judged: Sequence[Judged]) -> list[str]:
    section, notes = review.section, []
    if review.components is not None:
        notes.append(
            f"The baseline's section for `{section.test}` was used. What only this model shows is "
            "new; --update writes a section for it."
        )
    if any(route.callers == "any" for entry in section.findings for route in entry.paths):
        notes.append("The baseline excuses its leaks for any caller; --update records the callers.")
    if unreviewed := len({id(each.finding) for each in judged if each.unreviewed}):
        notes.append(
            f"Known findings that show more than was reviewed: {unreviewed:,}. Read them, then "
            "run --update."
        )
    if section.only_tests and not review.is_lenient and any(each.fails for each in judged):
        notes.append(
            "The firmware has changed since a review with fewer tests, so some findings may be "
            "old. To tell which, run --update on the reviewed commit first."
        )
    return notes

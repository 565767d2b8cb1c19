"""From a leaking target to a checked repair: the steps of `harden`, in order."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from leaklab._assessment.plan import Plan
from leaklab._assessment.record import AssessmentRecord
from leaklab._gate.check import Policy, judge
from leaklab._gate.record import GateRecord
from leaklab._hardening.diagnosis import diagnose
from leaklab._hardening.equivalence import compare_outputs
from leaklab._hardening.leaks import Leak, kinds_for, leaks_of
from leaklab._hardening.output import Output
from leaklab._hardening.program import read_program
from leaklab._hardening.record import Cost, HardeningRecord
from leaklab._hardening.search import Search
from leaklab._hardening.wipes import everywhere
from leaklab._hardening.workshop import Build, Workshop
from leaklab._inputs.classes import is_masked
from leaklab._inputs.population import RANDOM_CLASS
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.setup import MOST_TRACES, Setup
from leaklab._support.scratch import scratch_folder
from leaklab._target.compiler import is_source_text
from leaklab._target.target import Target, build
from leaklab.errors import LeaklabError

_MORE_TRACES, _MOST_GATES = 4, 6
#: Emulated instructions: for one test of a draft, and for all tests that only save cycles.
_WORK_OF_TEST, _WORK_OF_SAVING = 2e8, 1e11
_FEWEST_TRACES, _MOST_CLASSES = 1024, 3
_MOST_REARRANGING, _MOST_PRUNING = 24, 60


def repair(setup: Setup, plan: Plan, folder: Path, window: str | None) -> HardeningRecord:
    """`window` is one that the user gave."""
    target, policy = setup.target, Policy(None, False, None, {}, window)
    sources, binaries = _sources(setup)
    output, plan = Output(folder, sources), plan.for_target(target.manifest)
    with scratch_folder(Path(tempfile.gettempdir())) as scratch:
        program = read_program(target, sources, scratch)
        before = judge([setup.quiet()], plan, policy)
        original = before.runs[0].assessment
        search = Search(Workshop(setup, binaries, scratch), program, plan, setup.seed)
        search.on_test = lambda: setup.progress(search.tests, search.tests + _MOST_REARRANGING)
        naive = _cost_of_wiping_everywhere(search)
        if original.leaks and is_masked(target.manifest):
            _search(search, original, setup)
        result, after = _confirm(search, plan, policy, output, original)
    final = after.runs[0].assessment
    equal = compare_outputs(setup, result.setup, original.instructions)
    reasons = [f"the original has no {each}" for each in _new_timing(original, final)]
    if search.leaks and after.passed:
        reasons.append("the search saw a leak that the last test missed; try more --traces")
    failing = [finding for finding in final.findings if not finding.declassified]
    remaining = diagnose(setup, search.plan, failing, result.numbers)
    changes = output.write_assembly(result.texts)
    output.write_manifest(target, binaries)
    _require_same_code(output.manifest, result.setup.target)
    return HardeningRecord(
        manifest=output.manifest,
        files=output.files,
        before=before,
        after=after,
        changes=changes,
        remaining=remaining,
        reasons=reasons,
        cost_before=Cost(_cycles(setup), search.unchanged.code_bytes),
        cost_after=_cost(result),
        cost_of_wiping_everywhere=naive,
        equal_outputs=equal,
        not_hardened=_never_ran(result, final),
        tests=search.tests,
    )


def _sources(setup: Setup) -> tuple[list[Path], list[Path]]:
    """Those that can be changed, and those that are only linked."""
    target, manifest = setup.target, setup.target.manifest
    paths = [path.resolve() for path in manifest.sources]
    if not any(map(is_source_text, paths)):
        raise LeaklabError(
            f"{target.path} names no C or assembly to repair; build with -S, and list the "
            "assembly files under `sources`"
        )
    if not setup.model.is_by_position and not setup.model.weights:
        raise LeaklabError("harden needs to know where values meet; use weights or ELMO as --model")
    if not setup.masks:
        raise LeaklabError("with --masks off every value leaks, so there is nothing to repair")
    calls = (each.call for each in (manifest, *manifest.setup, *manifest.then))
    names = (setup.window, manifest.boot, manifest.stop, *manifest.leave_out)
    for name in (*calls, *names, *manifest.declassify, *manifest.stubs):
        if isinstance(name, int) or re.search(r"(^|\.\.)\s*0[xX]", name or ""):
            shown = f"{name:#x}" if isinstance(name, int) else name
            raise LeaklabError(f"the address {shown} would move in a repair; name a label instead")
    return [p for p in paths if is_source_text(p)], [p for p in paths if not is_source_text(p)]


def _search(search: Search, original: AssessmentRecord, setup: Setup) -> None:
    """With few traces, and the few input classes that show all that the gate found."""
    plan, length = search.plan, max(original.instructions, 1)
    places = {finding.address: finding.address for finding in original.findings}
    leaks = leaks_of(original, places, setup.model.weights)
    classes = _covering(leaks)[:_MOST_CLASSES] or list(original.classes[:1])
    fewest = _FEWEST_TRACES if plan.order == 1 else plan.traces
    traces = min(max(int(_WORK_OF_TEST / length), fewest), plan.traces)
    search.plan = replace(
        plan, traces=traces, classes=classes, fixed_values=None, thorough=False, timing=False
    )
    tests = int(_WORK_OF_SAVING / (length * traces * (len(classes) + 1) / 2))
    if plan.order == 1:
        search.rearrange(min(tests // 3, _MOST_REARRANGING))
    search.wipe()
    search.prune(min(tests - tests // 3, _MOST_PRUNING), {})


def _covering(leaks: Sequence[Leak]) -> list[str]:
    """Few input classes, among which each leak shows in one. The most telling comes first."""
    left, classes = [leak.inputs for leak in leaks if leak.inputs], []
    while left:
        counts = Counter(name for inputs in left for name in sorted(inputs))
        # A secret of zeros gives the widest gaps.
        classes.append(max(counts, key=lambda name: (counts[name], name == "zeros")))
        left = [inputs for inputs in left if classes[-1] not in inputs]
    return classes


def _confirm(
    search: Search, plan: Plan, policy: Policy, output: Output, original: AssessmentRecord
) -> tuple[Build, GateRecord]:
    """Run the whole gate, and mend what only it finds, until a fresh seed finds nothing more."""
    whole = replace(plan, traces=min(plan.traces * _MORE_TRACES, MOST_TRACES))
    first_seed = search.seed
    for attempt in itertools.count(1):
        result, seed = search.build(), (first_seed + attempt) % (1 << 64)
        named = replace(result.setup.target, name=str(output.manifest))
        gate = judge([replace(result.setup.quiet(), target=named, seed=seed)], whole, policy)
        found = leaks_of(gate.runs[0].assessment, result.numbers, result.setup.model.weights)
        known = {leak.key for leak in search.leaks}
        new = [leak for leak in found if leak.cures and leak.key not in known]
        if not new or attempt == _MOST_GATES or not is_masked(named.manifest):
            break
        # The same traces must stop showing these leaks, before others are asked.
        classes = list(dict.fromkeys([*_covering(new), *_covering(search.leaks)]))
        search.plan, search.seed = (
            replace(whole, classes=classes, fixed_values=None, timing=False),
            seed,
        )
        needed = {number: dict(kinds) for number, kinds in search.wipes.items()}
        search.wipe(found)
        if search.build().texts == result.texts:
            break
        work = original.instructions * whole.traces * (len(classes) + 1) / 2
        if work * _MOST_PRUNING < _WORK_OF_SAVING:
            search.prune(_MOST_PRUNING, needed)
    return result, gate


def _new_timing(original: AssessmentRecord, final: AssessmentRecord) -> list[str]:
    def timing(result: AssessmentRecord) -> set[str]:
        found = (each for each in result.findings if each.kind != "power" and not each.declassified)
        return {f"{each.cause} in {each.function}" for each in found}

    return sorted(timing(final) - timing(original))


def _cycles(setup: Setup) -> float:
    """On the same inputs for every build."""
    batch = population_of(setup).batch(np.arange(16, dtype=np.uint32), RANDOM_CLASS)
    with open_bench(replace(setup, engine="lockstep")) as bench:
        return float(bench.emulator.execute(batch)[1][:, 2].mean())


def _cost(made: Build) -> Cost:
    return Cost(_cycles(made.setup), made.code_bytes)


def _cost_of_wiping_everywhere(search: Search) -> Cost | None:
    kinds = kinds_for(search.unchanged.setup.model.weights)
    try:
        return _cost(search.build(everywhere(search.program, search.profile, kinds)))
    except LeaklabError:
        return None


def _never_ran(result: Build, final: AssessmentRecord) -> dict[str, int]:
    firmware = result.setup.target.firmware
    tested = {result.numbers.get(address) for address in np.unique(final.addresses).tolist()}
    unseen = {number: a for a, number in sorted(result.numbers.items()) if number not in tested}
    frames = firmware.locate(unseen.values())
    return dict(Counter(frames[address][-1].function for address in unseen.values()))


def _require_same_code(manifest: Path, tested: Target) -> None:
    """The verdict is for a draft, so what was written must build to the very same bytes."""
    try:
        written = build(manifest, compiler=tested.compiler, opt=tested.opt).firmware
        if written.segments != tested.firmware.segments:
            raise LeaklabError(f"{manifest} does not build to the code that was tested")
    except LeaklabError:
        manifest.unlink()
        raise

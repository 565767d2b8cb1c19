"""One build of one target on every engine: its known answer, and its samples."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab._crosscheck.programs import LANES, Call, Engines, Program
from leaklab._crosscheck.samples import Samples, locate
from leaklab._inputs.population import FIXED_CLASS, RANDOM_CLASS, Population
from leaklab._models.model import Model
from leaklab._simulation.oracle import Answer, known_answer
from leaklab._target.target import Target
from leaklab.errors import LeaklabError

Outcomes: TypeAlias = tuple[NDArray[np.uint8], NDArray[np.uint64]]
WHOLE_CALL = "whole call"


@dataclass(frozen=True)
class Comparison:
    """`answers` and `samples` say, by engine, what is wrong; nothing if all is well."""

    has_oracle: bool
    """Without one, the other engines are held to the lockstep engine's answer alone."""
    instructions: int
    window: str
    window_instructions: int
    answers: dict[str, str]
    samples: dict[str, str]
    whole_calls: dict[str, int] = field(default_factory=dict)
    """By engine, in how many lanes the whole call's samples were compared; if none, `window`'s."""

    @property
    def problems(self) -> list[str]:
        return [problem for problem in (*self.answers.values(), *self.samples.values()) if problem]


def compare(
    target: Target,
    engines: Engines,
    *,
    others: Sequence[str],
    models: Sequence[Model],
    longest_window: int,
    budgets: Mapping[str, int] | None = None,
    seed: int = 0,
    inputs: Mapping[str, str] | None = None,
) -> Comparison:
    """`engines` must have the lockstep engine and all `others`.

    An engine follows whole calls, one lane after another, for as many instructions as its budget
    allows, which is by default `longest_window`. If no whole call fits, it follows one function.
    """
    target = target.sized_for(inputs or {})
    population = Population(target.manifest, seed=seed, masks=True, given=inputs)
    numbers = np.arange(LANES, dtype=np.uint32)
    fixed, varied = (population.values(numbers, mode) for mode in (FIXED_CLASS, RANDOM_CLASS))
    values = {name: np.vstack([fixed[name][:1], varied[name][1:]]) for name in fixed}
    spec = target.layout.spec(seed=seed, masks=True, window=None, outputs=True)
    images = [bytes(region.image) for region in target.layout.regions]
    whole = Program(
        target.firmware, spec | {"leave_out": []}, images, population.pack(numbers, values)
    )
    batch = whole.batch

    def answer(outcomes: Outcomes, lane: int = 0) -> Answer:
        after = population.unpack(outcomes[0])
        buffers = {name: rows[lane].tobytes() for name, rows in after.items()}
        return {**buffers, "return": int(outcomes[1][lane, 0])}

    def expected(lane: int) -> Answer:
        return known_answer(target, {name: rows[lane].tobytes() for name, rows in values.items()})

    def check_batch(engine: str) -> str:
        with engines.open(engine, whole) as emulator:
            batched = emulator.execute(whole.lanes)
        if _unmet(ours, answer(batched)):
            return "its batch's answer is not its single trace's"
        return _unmet(known, ours) or _unmet(expected(LANES - 1), answer(batched, LANES - 1))

    known = expected(0)
    try:
        with engines.open("lockstep", whole) as emulator:
            outcomes, calls = emulator.first_calls(batch)
    except LeaklabError as error:
        return Comparison(bool(known), 0, "", 0, {"lockstep": f"lockstep: {error}"}, {})
    ours, instructions = answer(outcomes), int(outcomes[1][0, 1])

    def check_answer(engine: str) -> str:
        with engines.open(engine, whole, alone=True) as emulator:
            theirs = answer(emulator.execute(batch))
        if _unmet(ours, theirs):
            problem = _unmet(known, theirs) or "its answer is not the lockstep engine's"
            return f"{problem}; {locate(engines, engine, whole) or 'observed, the two agree'}"
        return _unmet(known, theirs)

    answers = {"lockstep": _attempt("lockstep", check_batch)}
    answers |= {engine: _attempt(engine, check_answer) for engine in others}
    window, name, length = whole, WHOLE_CALL, instructions
    if instructions > longest_window:
        label = f"{seed} {target.name} {target.core} {target.compiler}"
        candidates = whole.replayable([Call(*call) for call in calls], longest_window, label)
        if call := next((c for c in candidates if _replays(engines, whole, c)), None):
            window, length = whole.replaying(call), call.instructions
            name = target.firmware.locate([call.address])[call.address][-1].function
    fitting = {e: (budgets or {}).get(e, longest_window) // instructions for e in others}
    lanes = {e: min(max(count, window is whole), LANES) for e, count in fitting.items()}

    @functools.cache
    def reference(is_whole: bool) -> Samples:
        program, steps = (whole, instructions) if is_whole else (window, length)
        return Samples(engines, program, steps, models)

    def check_samples(engine: str) -> str:
        return reference(lanes[engine] > 0).problem(engine, lanes[engine] or 1)

    samples = {engine: _attempt(engine, check_samples) for engine in others}
    return Comparison(bool(known), instructions, name, length, answers, samples, lanes)


def _unmet(expected: Answer, found: Answer) -> str:
    wrong = [f"`{name}`" for name, value in expected.items() if found[name] != value]
    return f"not the known answer in {', '.join(wrong)}" if wrong else ""


def _attempt(engine: str, check: Callable[[str], str]) -> str:
    try:
        problem = check(engine)
    except LeaklabError as error:
        problem = str(error)
    return problem and f"{engine}: {problem}"


def _replays(engines: Engines, whole: Program, call: Call) -> bool:
    """Assembly may take more than the four argument registers, and then goes astray on its own."""
    program = whole.replaying(call)
    program.spec["max_instructions"] = call.instructions
    try:
        with engines.open("lockstep", program) as emulator:
            return bool(emulator.execute(program.batch)[1][0, 1] == call.instructions)
    except LeaklabError:
        return False

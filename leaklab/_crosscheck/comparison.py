"""One build of one target on every engine: its known answer, and the samples of one window."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leaklab import _native
from leaklab._crosscheck.differences import first_difference, first_unequal, name_instruction
from leaklab._crosscheck.programs import Call, Engines, Program
from leaklab._inputs.population import FIXED_CLASS, Population
from leaklab._models.model import Model, load_model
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
    seed: int = 0,
    inputs: Mapping[str, str] | None = None,
) -> Comparison:
    """`engines` must have the lockstep engine and all `others`."""
    target = target.sized_for(inputs or {})
    population = Population(target.manifest, seed=seed, masks=True, given=inputs)
    numbers = np.zeros(1, np.uint32)
    values = population.values(numbers, FIXED_CLASS)
    spec = target.layout.spec(seed=seed, masks=True, window=None, outputs=True)
    images = [bytes(region.image) for region in target.layout.regions]
    batch = population.pack(numbers, values)
    whole = Program(target.firmware, spec | {"leave_out": []}, images, batch)

    def answer(outcomes: Outcomes) -> Answer:
        buffers = {name: rows[0].tobytes() for name, rows in population.unpack(outcomes[0]).items()}
        return {**buffers, "return": int(outcomes[1][0, 0])}

    known = known_answer(target, {name: rows[0].tobytes() for name, rows in values.items()})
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
            return f"{problem}; {_locate(engines, engine, whole) or 'observed, the two agree'}"
        return _unmet(known, theirs)

    answers = {"lockstep": _attempt("lockstep", lambda engine: _unmet(known, ours))}
    answers |= {engine: _attempt(engine, check_answer) for engine in others}
    window, name, length = whole, WHOLE_CALL, instructions
    if instructions > longest_window:
        label = f"{seed} {target.name} {target.core} {target.compiler}"
        candidates = whole.replayable([Call(*call) for call in calls], longest_window, label)
        if call := next((c for c in candidates if _replays(engines, whole, c)), None):
            window, length = whole.replaying(call), call.instructions
            name = target.firmware.locate([call.address])[call.address][-1].function
    samples = _compare_samples(engines, others, window, models)
    return Comparison(bool(known), instructions, name, length, answers, samples)


def _unmet(expected: Answer, found: Answer) -> str:
    wrong = [f"`{name}`" for name, value in expected.items() if found[name] != value]
    return f"not the known answer in {', '.join(wrong)}" if wrong else ""


def _attempt(engine: str, check: Callable[[str], str]) -> str:
    try:
        problem = check(engine)
    except LeaklabError as error:
        problem = str(error)
    return problem and f"{engine}: {problem}"


def _locate(engines: Engines, engine: str, program: Program) -> str | None:
    events = []
    for name in ("lockstep", engine):
        with engines.open(name, program) as emulator:
            events.append(emulator.events(program.batch)[1][0])
    return first_difference(program.firmware, events[0], events[1], engine)


def _replays(engines: Engines, whole: Program, call: Call) -> bool:
    """Assembly may take more than the four argument registers, and then goes astray on its own."""
    program = whole.replaying(call)
    program.spec["max_instructions"] = call.instructions
    try:
        with engines.open("lockstep", program) as emulator:
            return bool(emulator.execute(program.batch)[1][0, 1] == call.instructions)
    except LeaklabError:
        return False


def _compare_samples(
    engines: Engines, others: Sequence[str], window: Program, models: Sequence[Model]
) -> dict[str, str]:
    # One run gives every weighted component, each on its own, as errors could cancel in a sum.
    counted = [model for model in models if model.weights]
    weights = {component: 1.0 for model in counted for component in model.weights}
    merged = [Model(" and ".join(model.name for model in counted), 0, weights)] if weights else []
    models = merged + [model for model in models if not model.weights]
    natives = [model.native(separate=True) for model in models]
    with engines.open("lockstep", window) as emulator:
        ours = [emulator.record(window.batch_for("lockstep"), native) for native in natives]
        shortcut = _check_fused(emulator, window)

    def check(engine: str) -> str:
        with engines.open(engine, window) as emulator:
            theirs = [emulator.record(window.batch, native) for native in natives]
        for model, our, their in zip(models, ours, theirs, strict=True):
            (_, our_costs), our_samples, _, addresses = our
            (_, their_costs), (their_samples,), *_ = their
            unequal = {first_unequal(lane, their_samples) for lane in our_samples}
            if indices := [index for index in unequal if index is not None]:
                address = int(addresses[min(*indices, len(addresses) - 1)])
                return f"the samples under {model.name} differ; " + (
                    _locate(engines, engine, window)
                    or f"the first comes from {name_instruction(window.firmware, address)}"
                )
            if (our_costs != their_costs).any():
                return "r0 or the cost differs; " + (
                    _locate(engines, engine, window) or "the instructions agree"
                )
        return shortcut

    return {engine: _attempt(engine, check) for engine in others}


def _check_fused(lockstep: _native.Emulator, window: Program) -> str:
    """A batch under `transition` takes shortcuts that a single trace, counted apart, does not."""
    model = load_model("transition", 0, None).native(separate=True)
    _, (alone,), _, addresses = lockstep.record(window.batch, model)
    for lane in lockstep.record(window.batch_for("lockstep"), model)[1]:
        if (index := first_unequal(lane, alone)) is not None:
            place = name_instruction(
                window.firmware, int(addresses[min(index, len(addresses) - 1)])
            )
            return f"the lockstep engine's batch differs from its single trace at {place}"
    return ""

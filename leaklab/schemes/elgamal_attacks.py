"""The `timing` attack on ElGamal, after Dhem et al., "A practical implementation of the timing
attack".

Given the exponent's first bits, the attacker knows which of the next multiplications end in an
extra subtraction, and only the right guess at the next bit explains some of the total time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Offer, Request, usual
from leaklab._inputs.population import Mode
from leaklab._simulation.bench import open_bench, population_of
from leaklab._simulation.device import FIRST_ATTACKED
from leaklab._simulation.setup import Setup
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import Scheme
from leaklab.schemes.elgamal_costs import timings_for_buckets

Reals: TypeAlias = NDArray[np.float64]
#: An array of long integers.
Numbers: TypeAlias = NDArray[Any]

_TRACES = 1 << 15
_MOST_TRACES = 1 << 20
_PROFILING = 256
_BEAM = 24
#: In nats: how far behind the best a guess is dropped, and how far the best may fall before the
#: search ends. The right path gains more than a bit's worth at each step, and a wrong one less.
_MARGIN = 16
_HOPELESS = 25


class _Timed(NamedTuple):
    cycles: Reals
    bases: list[int]
    first: dict[str, int]
    """The buffers of the first call, after it."""


class _Guess(NamedTuple):
    score: float
    prefix: int
    powers: Numbers
    unexplained: Reals


class _Arithmetic:
    """Montgomery's multiplication of many numbers at once."""

    def __init__(self, p: int, size: int) -> None:
        self.p, self._bits = gmpy2.mpz(p), 32 * -(-size // 4)
        self._inverse = gmpy2.invert(1 << self._bits, p)

    def form_of(self, numbers: list[int]) -> Numbers:
        return np.array([(gmpy2.mpz(number) << self._bits) % self.p for number in numbers], object)

    def product(self, a: Numbers, b: Numbers) -> tuple[Numbers, Reals]:
        """Also 1 where it subtracts, as it does exactly if the result is below ab / R."""
        whole = a * b
        reduced = whole * self._inverse % self.p
        return reduced, (reduced << self._bits < whole).astype(np.float64)

    def power(self, base: Numbers, exponent: int) -> tuple[Numbers, Reals]:
        """Also how many subtractions it takes."""
        result, count = base, np.zeros(len(base))
        for bit in f"{exponent:b}"[1:]:
            for factor in (None, base)[: 1 + int(bit)]:
                result, extra = self.product(result, result if factor is None else factor)
                count += extra
        return result, count


def recover_exponent(request: Request) -> AttackRecord:
    setup, traces = request.setup, request.settings.get("traces") or _TRACES
    if not _PROFILING <= traces <= _MOST_TRACES:
        raise LeaklabError(
            f"the attack 'timing' takes from {_PROFILING} to {_MOST_TRACES:,} traces"
        )
    if setup.model.noise or setup.window or setup.inputs.keys() & {"c1", "c2"}:
        raise LeaklabError("the attack 'timing' sees whole, exact times of random ciphertexts")
    sizes = {name: buffer.size for name, buffer in setup.target.manifest.buffers.items()}
    public = {name: value for name, value in setup.inputs.items() if name != "x"}
    own = _timed(replace(setup, inputs=public).quiet(), range(_PROFILING), choice=3)
    victim = _timed(setup, range(FIRST_ATTACKED, FIRST_ATTACKED + traces), choice=0)
    p, c1, c2, m, truth = (victim.first[name] for name in ("p", "c1", "c2", "m", "x"))
    arithmetic, bits = _Arithmetic(p, sizes["p"]), 8 * sizes["x"]
    cost, key, best, curve = _cost_of_subtraction(arithmetic, own), None, 0, []
    for guesses in _search(arithmetic, victim, cost, bits):
        best = guesses[0].prefix
        curve.append({"bits": best.bit_length(), "log_likelihood": guesses[0].score})
        # The attacker chose the plaintext, and so can test a guess.
        ends = (2 * guess.prefix + bit for guess in guesses for bit in (0, 1))
        if found := next((x for x in ends if gmpy2.powmod(c1, x, p) * m % p == c2), None):
            key, best = found.to_bytes(sizes["x"], "little"), found
            break
    length = min(best.bit_length(), truth.bit_length())
    ours, theirs = (number >> number.bit_length() - length for number in (best, truth))
    right = length - (ours ^ theirs).bit_length()
    distinct = len(np.unique(victim.cycles))
    metrics: dict[str, float | None] = {
        "key_success": float(key is not None),
        "traces_needed": traces if key else None,
        "bits_read": right,
        "distinct_times": distinct,
        "cycles_per_subtraction": cost,
    }
    summary = (
        f"The exponent was recovered from {traces:,} timings."
        if key
        else f"{traces:,} timings did not give the exponent. Distinct times: {distinct:,}; leading "
        f"bits right: {right}."
    )
    origin = setup.to_json() | {
        "model": None,
        "notes": ["Times are estimated cycles, not silicon's."],
    }
    details = {"traces": traces, "profiling": _PROFILING, "keys": 1}
    return AttackRecord(request.name, key, metrics, summary, details, curve, origin)


def _timed(setup: Setup, numbers: range, choice: int) -> _Timed:
    population, mode = population_of(setup), Mode(False, True, choice=choice)
    cycles, bases = [], list[int]()
    with open_bench(setup, outputs=True) as bench:
        outputs, costs = bench.emulator.execute(
            population.batch(np.array(numbers[:1], np.uint32), mode)
        )
        if costs[0, 0] > 1:
            raise LeaklabError("the firmware refused to decrypt; check the inputs")
        for chunk in bench.chunks(numbers, int(costs[0, 1])):
            values = population.values(chunk, mode)
            cycles.append(bench.emulator.execute(population.pack(chunk, values))[1][:, 2])
            bases += (int.from_bytes(row.tobytes(), "little") for row in values["c1"])
            setup.progress(len(bases), len(numbers))
    first = {
        n: int.from_bytes(v.tobytes(), "little") for n, v in population.unpack(outputs).items()
    }
    return _Timed(np.concatenate(cycles).astype(np.float64), bases, first)


def _cost_of_subtraction(arithmetic: _Arithmetic, own: _Timed) -> float:
    shared, counts = arithmetic.power(arithmetic.form_of(own.bases), own.first["x"])
    counts += arithmetic.power(shared, own.first["p"] - 2)[1]
    counts -= counts.mean()
    return float(counts @ (own.cycles - own.cycles.mean()) / (counts @ counts))


def _search(
    arithmetic: _Arithmetic, victim: _Timed, cost: float, bits: int
) -> Iterator[list[_Guess]]:
    """The likeliest prefixes of each length, best first. Each has its power squared already."""
    base = arithmetic.form_of(victim.bases)
    # A large base subtracts more often at every set bit, whichever those are.
    trend = np.linalg.qr(np.vander((base / arithmetic.p).astype(np.float64), 2))[0]

    def detrended(values: Reals) -> Reals:
        return np.asarray(values - trend @ (trend.T @ values))

    def times(guess: _Guess, factor: Numbers, prefix: int) -> _Guess:
        powers, extra = arithmetic.product(guess.powers, factor)
        rest = guess.unexplained - cost * detrended(extra)
        return _Guess(len(rest) / 2 * math.log(total / (rest @ rest)), prefix, powers, rest)

    times_left = detrended(victim.cycles - victim.cycles.mean())
    if not (total := times_left @ times_left):
        yield [_Guess(0.0, 1, base, times_left)]
        return
    beam = [times(_Guess(0, 1, base, times_left), base, 1)]
    greatest_lead = 0.0
    for length in range(1, bits):
        yield beam
        lead = beam[0].score - length * math.log(2)
        if lead < (greatest_lead := max(greatest_lead, lead)) - _HOPELESS:
            return
        longer = [guess._replace(prefix=2 * guess.prefix) for guess in beam]
        longer += [times(guess, base, 2 * guess.prefix + 1) for guess in beam]
        longer = [times(guess, guess.powers, guess.prefix) for guess in longer]
        longer.sort(key=lambda guess: -guess.score)
        beam = [guess for guess in longer[:_BEAM] if guess.score > longer[0].score - _MARGIN]


SCHEME = Scheme(
    lambda sizes: sizes.keys() >= {"p", "x", "c1", "c2", "m"},
    lambda sizes: {"timing": Offer(recover_exponent, usual("traces"))},
    bucket_timings=timings_for_buckets,
)

"""Timing findings, from following the secret's bits through some traces."""

from __future__ import annotations

from collections.abc import Iterable

from leaklab._findings.excuses import Excuses
from leaklab._findings.finding import Kind
from leaklab._inputs.population import Batch, Population
from leaklab._simulation.bench import Bench

#: In the order of `Kind` in the emulation crate.
_KINDS: tuple[Kind, ...] = ("branch", "latency", "address")


def dependences_in(
    batches: list[Batch], bench: Bench, population: Population, excuses: Excuses, *, addresses: bool
) -> set[tuple[Kind, int, int]]:
    buffers = bench.setup.target.manifest.buffers
    secret = b"".join(
        bits.tobytes() * buffers[name].shares for name, bits in population.secret_bits.items()
    )
    found = {
        (_KINDS[kind], address, tuple(callers))
        for batch in batches
        for kind, address, callers in bench.emulator.taint(batch, secret)
    }
    return {
        (kind, address, excuses.of(address, callers))
        for kind, address, callers in found
        if addresses or kind != "address"
    }


def instructions_on_secrets(
    bench: Bench, population: Population, batches: Iterable[Batch]
) -> set[int]:
    """The addresses of those that read, write or overwrite a secret or a share in these traces."""
    return {int(a) for batch in batches for a in bench.emulator.events(batch)[1][0][0][:, 0]}

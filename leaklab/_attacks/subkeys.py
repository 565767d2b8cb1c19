"""Which bits of the secret are guessed together, and in which order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab.errors import LeaklabError

MOST_BITS = 16


@dataclass(frozen=True)
class SubKey:
    bits: tuple[int, ...]
    """Ascending. Bit 0 is the least significant of the secret's first byte."""

    @property
    def name(self) -> str:
        whole = sorted({bit // 8 for bit in self.bits})
        kind, numbers = ("byte", whole) if 8 * len(whole) == len(self.bits) else ("bit", self.bits)
        return f"{kind}{'s' * (len(numbers) > 1)} {'+'.join(map(str, numbers))}"

    def value_in(self, secret: NDArray[np.uint8]) -> int:
        return sum((int(secret[bit // 8]) >> bit % 8 & 1) << n for n, bit in enumerate(self.bits))

    def placed(self, values: NDArray[np.integer], size: int) -> NDArray[np.uint8]:
        """For each value, a secret that holds it here, and zeros elsewhere."""
        secrets = np.zeros((len(values), size), np.uint8)
        for n, bit in enumerate(self.bits):
            secrets[:, bit // 8] |= ((values >> n & 1) << bit % 8).astype(np.uint8)
        return secrets


@dataclass(frozen=True)
class Stage:
    """Sub-keys of one size that share no bit, so that one pass over the traces finds them all."""

    subkeys: list[SubKey]
    slots: NDArray[np.intp]
    """The columns of the labels that it uses."""
    owners: NDArray[np.intp]
    """For each of those, its index in `subkeys`."""

    @property
    def guesses(self) -> int:
        return 1 << len(self.subkeys[0].bits)


def plan_stages(depends: NDArray[np.bool_], secret: str) -> list[Stage]:
    """`depends` is (slots, bits). Each stage takes the slots with fewest bits left to guess."""
    if len(idle := np.flatnonzero(~depends.any(axis=1))):
        raise LeaklabError(f"column {idle[0]} of the labels does not depend on {secret}")
    by_byte = depends.reshape(len(depends), -1, 8).any(axis=2)
    unknown = by_byte.repeat(8, axis=1) if (by_byte.sum(axis=1) == 1).all() else depends.copy()
    stages = []
    while (counts := unknown.sum(axis=1)).any():
        if (fewest := counts[counts > 0].min()) > MOST_BITS:
            raise LeaklabError(
                f"column {np.argmax(counts == fewest)} of the labels depends on {fewest} bits of "
                f"{secret} that no other column gives, and at most {MOST_BITS} can be guessed"
            )
        taken, chosen = np.zeros(unknown.shape[1], bool), dict[int, SubKey]()
        for slot in np.flatnonzero(counts == fewest).tolist():
            subkey = SubKey(tuple(np.flatnonzero(unknown[slot]).tolist()))
            if subkey in chosen.values() or not (taken & unknown[slot]).any():
                chosen[slot], taken = subkey, taken | unknown[slot]
        subkeys = sorted(set(chosen.values()), key=lambda subkey: subkey.bits)
        owners = np.array([subkeys.index(subkey) for subkey in chosen.values()])
        stages.append(Stage(subkeys, np.array(list(chosen)), owners))
        unknown &= ~taken
    return stages

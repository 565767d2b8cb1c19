"""Says of each byte that the firmware is given whether it is public, random or a share."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from leaklab._inputs.population import Population, parts
from leaklab._target.manifest import Manifest

#: Rows of element, index and count, as `input` in the bindings reads them.
_PUBLIC, _UNIFORM, _BIASED = (0, 0, 0), (1, 0, 0), (2, 0, 0)
#: Nothing is known of how a generator's bytes belong together, so they all count as one element.
_GENERATED_SECRET, _GENERATED_OTHER = (0, 0, 1), (0, 0, 2)


def input_origins(
    manifest: Manifest, population: Population, publics_vary: bool
) -> NDArray[np.uint32]:
    """A row for each byte of a batch's row, and a last one for the bytes of stubs."""
    rows, elements = [], 1
    for name, buffer in manifest.buffers.items():
        own = np.zeros((buffer.shares, buffer.size, 3), np.uint32)
        is_secret, is_made = population.secret_bits[name] != 0, name in population.generated
        # Rotation moves bits between the bytes of a word.
        width = buffer.rotate.width if buffer.rotate else buffer.element_width
        numbers = elements + np.arange(buffer.size) // width
        elements += buffer.size
        for part in parts(buffer):
            where = slice(part.start, part.start + part.size)
            if part.role == "random" or (part.role == "public" and publics_vary):
                is_uniform = part.role == "random" and not buffer.modulus
                own[:, where] = _GENERATED_OTHER if is_made else _UNIFORM if is_uniform else _BIASED
            else:
                own[:, where] = _PUBLIC
        if buffer.shares > 1 and (buffer.role != "output" or buffer.carried):
            own[..., 0], own[..., 1] = numbers, np.arange(buffer.shares)[:, np.newaxis]
            # Shares of anything but a secret belong together, yet never add up to one.
            own[..., 2] = np.minimum(buffer.shares + ~(is_secret | buffer.carried), 32)
        elif is_made or buffer.carried:
            own[:, is_secret | buffer.carried] = _GENERATED_SECRET
        else:
            own[0, is_secret] = np.column_stack([numbers, 0 * numbers, 0 * numbers + 1])[is_secret]
        rows.append(own.reshape(-1, 3))
    return np.concatenate([*rows, np.array([_UNIFORM], np.uint32)])

"""K-PKE (FIPS 203) over many traces at once, for making inputs. The first axis is the trace."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Coefficients = NDArray[np.int32]

N = 256
Q = 3329
SEED_BYTES = 32
POLY_BYTES = 384

# Five SHAKE128 blocks hold 560 candidates, of which 455 pass on average; 256 are needed.
_MATRIX_ENTRY_BYTES = 5 * 168
_ROOTS = np.array([pow(17, 2 * int(f"{i:07b}"[::-1], 2) + 1, Q) for i in range(N // 2)], np.int32)


@dataclass(frozen=True)
class Parameters:
    """One row of FIPS 203, Table 2."""

    k: int
    eta1: int
    du: int
    dv: int
    eta2: int = 2

    @property
    def ciphertext_bytes(self) -> int:
        """Return the length of c."""
        return 32 * (self.k * self.du + self.dv)


PARAMETER_SETS = (Parameters(2, 3, 10, 4), Parameters(3, 2, 10, 4), Parameters(4, 2, 11, 5))


def per_row(function: Callable[[Bytes], Bytes], rows: Bytes) -> Bytes:
    """Apply a row-wise function, only once if all rows are equal, as public inputs often are."""
    if len(rows) > 1 and (rows == rows[0]).all():
        return np.repeat(function(rows[:1]), len(rows), axis=0)
    return function(rows)


def hash_h(rows: Bytes) -> Bytes:
    """Return SHA3-256 of each row."""
    return _digests(lambda row: hashlib.sha3_256(row).digest(), rows)


def hash_g(rows: Bytes) -> Bytes:
    """Return SHA3-512 of each row."""
    return _digests(lambda row: hashlib.sha3_512(row).digest(), rows)


def pack(values: Coefficients, bits: int) -> Bytes:
    """Encode all of each trace's values as little-endian fields."""
    if bits == 12:  # The secret vector of every trace takes this path.
        low, high = values.reshape(len(values), -1, 2).transpose(2, 0, 1)
        triples = np.stack([low, low >> 8 | high << 4, high >> 4], axis=-1)
        return triples.astype(np.uint8).reshape(len(values), -1)
    fields = (values[..., None] >> np.arange(bits, dtype=np.int32) & 1).astype(np.uint8)
    return np.packbits(fields.reshape(len(values), -1), axis=1, bitorder="little")


def unpack12(packed: Bytes) -> Coefficients:
    """Decode the last axis into 12-bit fields."""
    a, b, c = (packed[..., start::3].astype(np.int32) for start in range(3))
    return np.stack([a | (b & 15) << 8, b >> 4 | c << 4], axis=-1).reshape(*packed.shape[:-1], -1)


def binomial(flips: Bytes, eta: int) -> Coefficients:
    """Turn 64 * eta bytes a polynomial into noise of shape (traces, polynomials, N)."""
    bits = np.unpackbits(flips, axis=1, bitorder="little").view(np.int8)
    bits = bits.reshape(len(flips), -1, N, 2 * eta)
    noise = np.zeros(bits.shape[:-1], np.int8)
    for flip in range(eta):
        noise += bits[..., flip] - bits[..., eta + flip]
    return noise.astype(np.int32)


def ntt_of_noise(noise: Coefficients) -> Coefficients:
    """Transform coefficients in [-3, 3], whose sums are exact in single precision."""
    return transform(noise, forward_matrix())


def keypair(seeds: Bytes, parameters: Parameters) -> Bytes:
    """Return s || ek for each row rho || sigma."""
    k, rho = parameters.k, seeds[:, :SEED_BYTES]
    noise = ntt_of_noise(sample_noise(seeds[:, SEED_BYTES:], range(2 * k), parameters.eta1))
    s, e = noise[:, :k], noise[:, k:]
    t = (matrix_product(sample_matrix(rho, k), s) + e) % Q
    return np.hstack([pack(s, 12), pack(t, 12), rho])


def encrypt(
    ek: Bytes, m: Bytes, coins: Bytes, parameters: Parameters
) -> tuple[Coefficients, Coefficients]:
    """Return the compressed u and v. A single row of `ek` serves all traces."""
    k = parameters.k
    t = unpack12(ek[:, :-SEED_BYTES]).reshape(len(ek), 1, k, N)
    rows = np.concatenate([sample_matrix(ek[:, -SEED_BYTES:], k).swapaxes(1, 2), t], axis=1)
    y = ntt_of_noise(sample_noise(coins, range(k), parameters.eta1))
    sums = transform(matrix_product(rows, y), inverse_matrix())
    sums += sample_noise(coins, range(k, 2 * k + 1), parameters.eta2)
    sums[:, k] += np.unpackbits(m, axis=1, bitorder="little").astype(np.int32) * ((Q + 1) // 2)
    return compress(sums[:, :k], parameters.du), compress(sums[:, k], parameters.dv)


def _digests(function: Callable[[bytes], bytes], rows: Bytes) -> Bytes:
    joined = bytearray().join(function(row.tobytes()) for row in rows)
    return np.frombuffer(joined, np.uint8).reshape(len(rows), -1)


def sample_noise(seeds: Bytes, nonces: range, eta: int) -> Coefficients:
    def flips(seed: bytes) -> bytes:
        return b"".join(hashlib.shake_256(seed + bytes([n])).digest(64 * eta) for n in nonces)

    return binomial(_digests(flips, seeds), eta)


def sample_matrix(rho: Bytes, k: int) -> Coefficients:
    def streams(seed: bytes) -> bytes:
        seeds = (seed + bytes([column, row]) for row in range(k) for column in range(k))
        return b"".join(hashlib.shake_128(entry).digest(_MATRIX_ENTRY_BYTES) for entry in seeds)

    candidates = unpack12(_digests(streams, rho).reshape(-1, _MATRIX_ENTRY_BYTES))
    passed = candidates < Q
    taken = passed & (passed.cumsum(axis=1, dtype=np.int16) <= N)
    entries: Coefficients = candidates[taken].reshape(len(rho), k, k, N)
    return entries


def matrix_product(matrix: Coefficients, vector: Coefficients) -> Coefficients:
    """Multiply in the NTT domain, where each pair of coefficients is a linear polynomial."""
    a0, a1 = matrix[..., 0::2], matrix[..., 1::2]
    b0, b1 = vector[:, None, :, 0::2], vector[:, None, :, 1::2]
    even = (a0 * b0 + a1 * (b1 * _ROOTS % Q)).sum(axis=2, dtype=np.int32)
    odd = (a0 * b1 + a1 * b0).sum(axis=2, dtype=np.int32)
    product: Coefficients = np.stack([even, odd], axis=-1).reshape(len(vector), -1, N) % Q
    return product


def compress(values: Coefficients, bits: int) -> Coefficients:
    """Round each residue to `bits` bits."""
    rounded: Coefficients = ((values % Q << bits) + Q // 2) // Q % (1 << bits)
    return rounded


def transform(values: Coefficients, matrix: NDArray[np.floating]) -> Coefficients:
    """Apply `matrix` to the even and to the odd coefficients, as one floating-point product."""
    halves = values.reshape(-1, N // 2, 2).swapaxes(1, 2).astype(matrix.dtype, order="C")
    sums = (halves.reshape(-1, N // 2) @ matrix).astype(np.int32)
    sums -= sums // Q * Q  # NumPy vectorises division by a constant, but not the remainder.
    pairs: Coefficients = np.stack([sums[0::2], sums[1::2]], axis=-1).reshape(values.shape)
    return pairs


@cache
def forward_matrix() -> NDArray[np.floating]:
    return np.array([[pow(int(r), j, Q) for r in _ROOTS] for j in range(N // 2)], np.float32)


@cache
def inverse_matrix() -> NDArray[np.floating]:
    scale = pow(N // 2, -1, Q)
    rows = [[pow(int(r), -j, Q) * scale % Q for j in range(N // 2)] for r in _ROOTS]
    return np.array(rows, np.float64)

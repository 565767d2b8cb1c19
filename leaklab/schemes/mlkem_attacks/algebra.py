"""The parts of K-PKE that attacks need beyond making inputs. The first axis is the trace."""

from __future__ import annotations

import numpy as np

from leaklab.schemes import _kpke
from leaklab.schemes._kpke import POLY_BYTES, SEED_BYTES, Bytes, Coefficients, N, Parameters, Q


def unpack(packed: Bytes, bits: int) -> Coefficients:
    """(traces, polynomials, N) from little-endian fields."""
    fields = bits_of(packed).reshape(len(packed), -1, N, bits)
    return fields @ (1 << np.arange(bits, dtype=np.int32))


def bits_of(packed: Bytes) -> Bytes:
    return np.unpackbits(packed, axis=-1, bitorder="little")


def decompress(values: Coefficients, bits: int) -> Coefficients:
    return (values * Q + (1 << bits - 1)) >> bits


def decode(values: Coefficients) -> Bytes:
    """The message bit of each coefficient."""
    return _kpke.compress(values, 1).astype(np.uint8)


def centred(values: Coefficients) -> Coefficients:
    return (values + Q // 2) % Q - Q // 2


def ntt(values: Coefficients) -> Coefficients:
    return _kpke.transform(values % Q, _kpke.forward_matrix().astype(np.float64))


def inverse_ntt(values: Coefficients) -> Coefficients:
    return _kpke.transform(values % Q, _kpke.inverse_matrix())


def split_ciphertext(c: Bytes, parameters: Parameters) -> tuple[Coefficients, Coefficients]:
    """u and v, still compressed."""
    u, v = np.hsplit(c, [32 * parameters.k * parameters.du])
    return unpack(u, parameters.du), unpack(v, parameters.dv)[:, 0]


def join_ciphertext(u: Coefficients, v: Coefficients, parameters: Parameters) -> Bytes:
    return np.hstack([_kpke.pack(u, parameters.du), _kpke.pack(v, parameters.dv)])


def flip(c: Bytes, flips: Bytes, parameters: Parameters) -> Bytes:
    """Invert the marked message bits, by adding half of q to their coefficients of v."""
    half = flips.astype(np.int32) << parameters.dv - 1
    marks = _kpke.pack(half, parameters.dv)
    return c ^ np.pad(marks, ((0, 0), (c.shape[1] - marks.shape[1], 0)))


def secret_of(dk: Bytes, parameters: Parameters) -> Coefficients:
    """s in the NTT domain."""
    return _kpke.unpack12(dk[:, : parameters.k * POLY_BYTES]).reshape(len(dk), -1, N) % Q


def public_key(dk: Bytes, parameters: Parameters) -> Bytes:
    return dk[:, parameters.k * POLY_BYTES : -2 * SEED_BYTES]


def product_with_secret(dk: Bytes, c: Bytes, parameters: Parameters) -> Coefficients:
    """The input of decryption's inverse NTT."""
    u = ntt(decompress(split_ciphertext(c, parameters)[0], parameters.du))
    return _kpke.matrix_product(secret_of(dk, parameters)[:, None], u)[:, 0]


def decrypt(dk: Bytes, c: Bytes, parameters: Parameters) -> Bytes:
    """The message's bits."""
    v = decompress(split_ciphertext(c, parameters)[1], parameters.dv)
    return decode(v - inverse_ntt(product_with_secret(dk, c, parameters)))


def decapsulation_keys(seeds: Bytes, parameters: Parameters) -> Bytes:
    """A whole dk for each row rho || sigma || z."""
    pair = _kpke.keypair(seeds[:, : 2 * SEED_BYTES], parameters)
    ek = pair[:, parameters.k * POLY_BYTES :]
    return np.hstack([pair, _kpke.hash_h(ek), seeds[:, 2 * SEED_BYTES :]])

"""Known answers for ML-KEM and round-3 Kyber, from the NumPy model that also makes their inputs."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import numpy as np

from leaklab.schemes import _kpke
from leaklab.schemes._kpke import POLY_BYTES, SEED_BYTES, Bytes, Coefficients, N, Parameters, Q

Buffers = Mapping[str, bytes]
Defines = Mapping[str, int | str]


def scheme(buffers: Buffers, defines: Defines) -> dict[str, bytes | int]:
    """The buffers tell which operation it is. Keys are taken to pass their checks."""
    parameters, is_kyber = _parameters(defines), bool(defines.get("MLKEM_ROUND3"))
    if "d" in buffers:
        return {**_keygen(buffers["d"], buffers["z"], parameters, is_kyber), "return": 0}
    if "ek" in buffers:
        m = _h(buffers["m"]) if is_kyber else buffers["m"]
        k, c = _encapsulate(buffers["ek"], m, parameters)
        return {"k": _j(k + _h(c)) if is_kyber else k, "c": c, "return": 0}
    if "s" in buffers:
        packed = _kpke.pack(np.frombuffer(buffers["s"], "<u2").reshape(1, -1, N), 12).tobytes()
        return {"m": _decrypt(packed, buffers["c"], parameters)}
    dk, c = buffers["dk"], buffers["c"]
    m = _decrypt(dk, c, parameters)
    if "m" in buffers:
        return {"m": m}
    z = dk[-SEED_BYTES:]
    k, expected = _encapsulate(dk[parameters.k * POLY_BYTES : -2 * SEED_BYTES], m, parameters)
    if is_kyber:
        return {"k": _j((k if c == expected else z) + _h(c)), "return": 0}
    return {"k": k if c == expected else _j(z + c), "return": 0}


def gadget(buffers: Buffers, defines: Defines) -> dict[str, bytes | int]:
    """The same for the masked gadgets on their own."""

    def poly(name: str) -> Coefficients:
        return np.frombuffer(buffers[name], "<u2").astype(np.int32).reshape(1, 1, N)

    if "received" in buffers:
        bits = _parameters(defines).du
        packed = _kpke.pack(_kpke.compress(poly("p"), bits), bits).tobytes()
        return {"return": int(packed == buffers["received"])}
    if "out" not in buffers:
        return {"m": _kpke.pack(_kpke.compress(poly("p"), 1), 1).tobytes()}
    if "factor" in buffers:
        out = poly("p") + _inner_product(poly("factor"), poly("p"))
    elif "seed" in buffers:
        out = _kpke.sample_noise(_row(buffers["seed"]), range(1), _parameters(defines).eta2)
    else:
        out = _decompress(buffers["m"], 1)
    return {"out": (out % Q).astype("<u2").tobytes()}


def _parameters(defines: Defines) -> Parameters:
    return next(each for each in _kpke.PARAMETER_SETS if each.k == int(defines["MLKEM_K"]))


def _row(content: bytes) -> Bytes:
    return np.frombuffer(content, np.uint8)[np.newaxis]


def _h(content: bytes) -> bytes:
    return hashlib.sha3_256(content).digest()


def _j(content: bytes) -> bytes:
    return hashlib.shake_256(content).digest(SEED_BYTES)


def _keygen(d: bytes, z: bytes, parameters: Parameters, is_kyber: bool) -> dict[str, bytes]:
    seeds = hashlib.sha3_512(d if is_kyber else d + bytes([parameters.k])).digest()
    pair = _kpke.keypair(_row(seeds), parameters).tobytes()
    ek = pair[parameters.k * POLY_BYTES :]
    return {"ek": ek, "dk": pair + _h(ek) + z}


def _encapsulate(ek: bytes, m: bytes, parameters: Parameters) -> tuple[bytes, bytes]:
    digest = hashlib.sha3_512(m + _h(ek)).digest()
    u, v = _kpke.encrypt(_row(ek), _row(m), _row(digest[SEED_BYTES:]), parameters)
    c = _kpke.pack(u, parameters.du).tobytes() + _kpke.pack(v, parameters.dv).tobytes()
    return digest[:SEED_BYTES], c


def _decompress(packed: bytes, bits: int) -> Coefficients:
    fields = np.unpackbits(_row(packed), bitorder="little").reshape(1, -1, N, bits)
    values = fields @ (1 << np.arange(bits))
    return np.asarray((values * Q + (1 << bits - 1)) >> bits, np.int32)


def _inner_product(transformed: Coefficients, vector: Coefficients) -> Coefficients:
    """Only the first factor is in the NTT domain."""
    forward = _kpke.transform(vector, _kpke.forward_matrix().astype(np.float64))
    product = _kpke.matrix_product(transformed[:, np.newaxis], forward)
    return _kpke.transform(product, _kpke.inverse_matrix())


def _decrypt(dk: bytes, c: bytes, parameters: Parameters) -> bytes:
    split = 32 * parameters.k * parameters.du
    u, v = _decompress(c[:split], parameters.du), _decompress(c[split:], parameters.dv)
    s = _kpke.unpack12(_row(dk[: parameters.k * POLY_BYTES])).reshape(1, -1, N)
    return _kpke.pack(_kpke.compress(v - _inner_product(s, u), 1), 1).tobytes()

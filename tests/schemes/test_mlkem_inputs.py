"""The ML-KEM input generators against kyber-py."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from kyber_py.ml_kem import ML_KEM_512, ML_KEM_768, ML_KEM_1024
from numpy.typing import NDArray

from leaklab.errors import LeaklabError
from leaklab.schemes import mlkem

Bytes = NDArray[np.uint8]
Generator = Callable[[Any], dict[str, Bytes]]

each_size = pytest.mark.parametrize(
    "oracle", [ML_KEM_512, ML_KEM_768, ML_KEM_1024], ids=["512", "768", "1024"]
)


@dataclass
class SeededDraw:
    """Stands in for the lab's draw: row 0 is the fixed value and later rows are fresh."""

    sizes: dict[str, int]
    fixed: bool
    recording: bool = False
    count: int = 3

    def secret(self, name: str, size: int) -> Bytes:
        return self._rows(name, size, fresh=not self.fixed)

    def public(self, name: str, size: int) -> Bytes:
        return self._rows(name, size, fresh=self.recording)

    def _rows(self, name: str, size: int, *, fresh: bool) -> Bytes:
        source = np.random.default_rng(zlib.crc32(name.encode()))
        rows = source.integers(0, 256, (self.count + 1, size), np.uint8)
        return rows[1:] if fresh else np.broadcast_to(rows[0], (self.count, size))


def traces(generator: Generator, oracle: Any, **draw: Any) -> list[tuple[bytes, bytes]]:
    buffers = generator(SeededDraw({"c": 32 * (oracle.k * oracle.du + oracle.dv)}, **draw))
    return [(dk.tobytes(), c.tobytes()) for dk, c in zip(buffers["dk"], buffers["c"], strict=True)]


def both_classes(generator: Generator, oracle: Any) -> list[tuple[bytes, bytes]]:
    fixed = traces(generator, oracle, fixed=True)
    assert len(set(fixed)) == 1
    return fixed[:1] + traces(generator, oracle, fixed=False)


def ek_of(dk: bytes, oracle: Any) -> bytes:
    return dk[384 * oracle.k : -64]


def altered_coefficients(dk: bytes, c: bytes, oracle: Any) -> int:
    """Count where c differs from its re-encryption, after kyber-py has checked both keys."""
    oracle.decaps(dk, c)
    m = oracle._k_pke_decrypt(dk[: 384 * oracle.k], c)
    again = oracle._encaps_internal(ek_of(dk, oracle), m)[1]
    difference = np.unpackbits(
        np.frombuffer(c, np.uint8) ^ np.frombuffer(again, np.uint8), bitorder="little"
    )
    u, v = np.split(difference, [256 * oracle.k * oracle.du])
    return int(u.reshape(-1, oracle.du).any(1).sum() + v.reshape(-1, oracle.dv).any(1).sum())


@each_size
def test_secret_part_varies_s_and_z_alone(oracle: Any) -> None:
    rows = both_classes(mlkem.secret_part, oracle)
    assert len({(dk[384 * oracle.k : -32], c) for dk, c in rows}) == 1
    assert len({dk[:384] for dk, _ in rows}) == len({dk[-32:] for dk, _ in rows}) == len(rows)
    assert all(altered_coefficients(dk, c, oracle) > 256 for dk, c in rows)


@each_size
def test_s_is_centred_binomial(oracle: Any) -> None:
    vectors = [
        oracle.M.decode_vector(dk[: 384 * oracle.k], oracle.k, 12, is_ntt=True).from_ntt()
        for dk, _ in traces(mlkem.secret_part, oracle, fixed=False, count=8)
    ]
    s = np.array([vector[i, 0].coeffs for vector in vectors for i in range(oracle.k)])
    centred = (s + 1664) % 3329 - 1664
    assert np.abs(centred).max() == oracle.eta_1
    assert centred.mean() == pytest.approx(0, abs=0.1)
    assert centred.var() == pytest.approx(oracle.eta_1 / 2, rel=0.1)


@each_size
def test_whole_key_makes_working_pairs(oracle: Any) -> None:
    rows = both_classes(mlkem.whole_key, oracle)
    assert len({ek_of(dk, oracle) for dk, _ in rows}) == len(rows)
    assert len({c for _, c in rows}) == 1
    fixed, *others = (altered_coefficients(dk, c, oracle) for dk, c in rows)
    assert fixed == 0
    assert min(others) > 256
    for dk, _ in rows:
        k, c = oracle.encaps(ek_of(dk, oracle))
        assert oracle.decaps(dk, c) == k


@each_size
def test_nearly_valid_is_one_coefficient_off_in_the_fixed_class_alone(oracle: Any) -> None:
    rows = both_classes(mlkem.nearly_valid, oracle)
    assert len({(ek_of(dk, oracle), c) for dk, c in rows}) == 1
    fixed, *others = (altered_coefficients(dk, c, oracle) for dk, c in rows)
    assert fixed == 1
    assert min(others) > 256


@each_size
def test_valid_message_is_accepted_under_one_key(oracle: Any) -> None:
    rows = both_classes(mlkem.valid_message, oracle)
    assert len({dk for dk, _ in rows}) == 1
    assert len({c for _, c in rows}) == len(rows)
    assert all(altered_coefficients(dk, c, oracle) == 0 for dk, c in rows)


@pytest.mark.parametrize(("generator", "valid"), [(mlkem.secret_part, 0), (mlkem.valid_message, 3)])
def test_recorded_traces_have_fresh_well_formed_keys(generator: Generator, valid: int) -> None:
    rows = traces(generator, ML_KEM_768, fixed=False, recording=True)
    assert len({ek_of(dk, ML_KEM_768) for dk, _ in rows}) == len(rows)
    assert [altered_coefficients(dk, c, ML_KEM_768) for dk, c in rows].count(0) == valid


def test_an_unknown_ciphertext_size_is_named() -> None:
    draw: Any = SeededDraw({"c": 100}, fixed=True)
    with pytest.raises(LeaklabError, match="768, 1088, 1568"):
        mlkem.secret_part(draw)

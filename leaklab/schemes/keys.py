"""Which parts of the standards' secret keys are public, told by the key's size."""

from __future__ import annotations

from typing import NamedTuple

from leaklab.schemes._kpke import POLY_BYTES, SEED_BYTES


class KeyFormat(NamedTuple):
    name: str
    public: list[range]
    scheme: str | None = None
    """Whose attacks apply."""


def _kem_key(k: int) -> tuple[int, KeyFormat]:
    """FIPS 203: s, then the public key and its hash, then z."""
    public = range(k * POLY_BYTES, 2 * k * POLY_BYTES + 2 * SEED_BYTES)
    return public.stop + SEED_BYTES, KeyFormat(f"ML-KEM-{256 * k}", [public], "mlkem")


def _signing_key(name: str, digest_bytes: int = 64) -> KeyFormat:
    """FIPS 204: the public seed rho, K, the public key's digest tr, then s1, s2 and t0."""
    return KeyFormat(name, [range(32), range(64, 64 + digest_bytes)])


_KEM_KEYS = dict(map(_kem_key, (2, 3, 4)))
_SIGNING_KEYS = {
    2560: _signing_key("ML-DSA-44"),
    4032: _signing_key("ML-DSA-65"),
    4896: _signing_key("ML-DSA-87"),
    2528: _signing_key("Dilithium2", 32),
    4000: _signing_key("Dilithium3", 32),
    4864: _signing_key("Dilithium5", 32),
}


def find_key_format(size: int, is_kem: bool) -> KeyFormat | None:
    return (_KEM_KEYS if is_kem else _SIGNING_KEYS).get(size)

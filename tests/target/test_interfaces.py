"""What `init` learns by running firmware, and from the field's standard interfaces."""

import tomllib

import pytest
from linked import compiled, linked

import leaklab
from leaklab._target.objects import bundle_folder


def started(elf, **options):
    path = leaklab.init(elf, out=elf.with_name("made.toml"), force=True, **options)
    return path, tomllib.loads(path.read_text())


def shapes(content):
    return {name: (buffer["size"], buffer["role"]) for name, buffer in content["buffers"].items()}


# Toy schemes with the standard's interfaces and ML-DSA-44's length of key. Each returns 0 only
# for inputs that its own functions made.
TOYS = """
    typedef unsigned long long count;
    __attribute__((weak)) void randombytes(uint8_t *to, count size) {}
    int TOY_crypto_sign_keypair(uint8_t *pk, uint8_t *sk) {
        randombytes(sk, 2560);
        sk[32] = sk[33] ^ 0x5A;
        for (int i = 0; i < 40; i++) pk[i] = sk[i];
        return 0;
    }
    int TOY_crypto_sign_signature(uint8_t *sig, unsigned *siglen, const uint8_t *m, unsigned mlen,
                                  const uint8_t *context, unsigned contextlen, const uint8_t *sk) {
        for (int i = 0; i < 50; i++) sig[i] = 99 / (sk[i % 32] | 1) + 99 / (sk[64 + i] | 1) + m[mlen - 1];
        *siglen = 50;
        return sk[32] != (sk[33] ^ 0x5A);
    }
    int crypto_aead_encrypt(uint8_t *c, count *clen, const uint8_t *m, count mlen, const uint8_t *ad,
                            count adlen, const uint8_t *nsec, const uint8_t *npub, const uint8_t *k) {
        for (unsigned i = 0; i < mlen; i++) c[i] = m[i] ^ k[i];
        for (int i = 0; i < 8; i++) c[mlen + i] = k[12 + i] ^ npub[4 + i] ^ ad[adlen - 1];
        *clen = mlen + 8;
        return nsec != 0;
    }
    int crypto_aead_decrypt(uint8_t *m, count *mlen, uint8_t *nsec, const uint8_t *c, count clen,
                            const uint8_t *ad, count adlen, const uint8_t *npub, const uint8_t *k) {
        for (int i = 0; i < 8; i++)
            if (c[clen - 8 + i] != (k[12 + i] ^ npub[4 + i] ^ ad[adlen - 1])) return -1;
        for (unsigned i = 0; i < clen - 8; i++) m[i] = c[i] ^ k[i];
        *mlen = clen - 8;
        return 0;
    }
"""


@pytest.fixture(scope="module", params=["-g", "-g0"])
def toys(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toys")
    return linked(folder, compiled(folder, "a.c", TOYS, request.param)), request.param == "-g"


# Only its type shows that this function takes a context.
@pytest.mark.parametrize("toys", ["-g"], indirect=True)
def test_a_signature_gets_the_firmwares_own_key_with_its_public_parts(toys):
    elf, _ = toys
    path, content = started(elf)
    assert (content["call"], content["returns"]) == ("TOY_crypto_sign_signature", 0)
    assert (shapes(content)["sk"], shapes(content)["sig"]) == ((2560, "secret"), (50, "output"))
    assert leaklab.exec(path).returned == 0
    (assessment,) = leaklab.check(path, timing_only=True).assessments
    assert not assessment.findings


def test_aead_gets_its_sizes_and_a_valid_tag(toys):
    inputs = {"ad": (16, "public"), "npub": (12, "public"), "k": (20, "secret")}
    path, content = started(toys[0], call="crypto_aead_encrypt")
    assert shapes(content) == inputs | {
        "m": (16, "public"),
        "c": (24, "output"),
        "clen": (8, "output"),
    }
    assert leaklab.exec(path).returned == 0
    path, content = started(toys[0], call="crypto_aead_decrypt")
    assert shapes(content) == inputs | {
        "c": (24, "public"),
        "m": (16, "output"),
        "mlen": (8, "output"),
    }
    assert leaklab.exec(path).returned == 0


def test_ml_kem_goes_from_init_through_the_gate_to_the_attack(tmp_path):
    (tmp_path / "api.c").write_text("""
        #include "kem.h"
        void randombytes(uint8_t *to, unsigned size);
        int crypto_kem_keypair(uint8_t *pk, uint8_t *sk) {
            uint8_t seeds[64]; randombytes(seeds, 64); mlkem_keygen(pk, sk, seeds, seeds + 32); return 0;
        }
        int crypto_kem_enc(uint8_t *ct, uint8_t *ss, const uint8_t *pk) {
            uint8_t m[32]; randombytes(m, 32); return mlkem_encaps(ct, ss, pk, m);
        }
        int crypto_kem_dec(uint8_t *ss, const uint8_t *ct, const uint8_t *sk) { return mlkem_decaps(ss, sk, ct); }
    """)
    plain = leaklab.build("mlkem512/plain:decaps").manifest
    sources = [*map(str, plain.sources), "api.c"]
    (tmp_path / "api.toml").write_text(f"""
        sources = {sources}
        includes = {[str(bundle_folder() / "mlkem" / "src"), str(bundle_folder() / "common")]}
        defines = {{ {", ".join(f"{name} = {value}" for name, value in plain.defines.items())} }}
        call = "crypto_kem_dec"
        stubs.randombytes = "randombytes"
    """)
    (tmp_path / "kem.elf").write_bytes(leaklab.build(tmp_path / "api.toml").elf.read_bytes())
    path, content = started(tmp_path / "kem.elf")
    assert shapes(content) == {"ss": (32, "output"), "ct": (768, "public"), "sk": (1632, "secret")}
    assert content["buffers"]["sk"]["ranges"] == [{"start": 768, "size": 832, "role": "public"}]
    assert (content["call"], content["scheme"], content["returns"]) == (
        "crypto_kem_dec",
        "mlkem",
        0,
    )
    assert leaklab.check(path, timing_only=True).passed
    assert leaklab.attack("key", path, profiling=128).key


def test_a_trial_finds_sizes_the_generator_and_what_the_call_waits_for(tmp_path):
    code = """
        #define REGISTER(address) (*(volatile uint32_t *)(address))
        int f(uint8_t *a, const uint8_t *key, const uint8_t *guess) {
            volatile uint8_t large[200000];
            REGISTER(0x40023834) |= 0x40;
            while (!(REGISTER(0x40023800) & 0x2000000));
            while (!(REGISTER(0x50060804) & 1));
            for (int i = 0; i < 40; i++) large[i] = a[i] = REGISTER(0x50060808);
            for (int i = 0; i < 32; i++) if (key[i] != guess[i]) return 1;
            return 0;
        }
    """
    path, content = started(linked(tmp_path, compiled(tmp_path, "a.c", code)))
    assert shapes(content) == {"a": (40, "output"), "key": (32, "secret"), "guess": (32, "public")}
    assert content["memory"]["rng"] == 0x5006_0800
    assert len(set(leaklab.exec(path).buffers["a"])) > 20


def test_a_trial_that_fails_is_noted_and_the_manifest_is_still_written(tmp_path):
    code = "int f(const uint8_t *const *keys) { return **keys; }"
    path, _ = started(linked(tmp_path, compiled(tmp_path, "a.c", code)))
    assert "A trial run failed" in path.read_text()


@pytest.mark.parametrize("core", ["cortex-m0+", "cortex-m23", "cortex-m33"])
def test_the_core_comes_from_the_build_attributes(tmp_path, core):
    elf = linked(tmp_path, compiled(tmp_path, "a.c", "int f(int key) { return key; }", core=core))
    assert started(elf)[1]["core"] == core


def test_a_cortex_m7_gets_the_nearest_core_and_is_told_so(tmp_path):
    flags = ("-mcpu=cortex-m7", "-mfpu=fpv5-d16")
    path, content = started(
        linked(tmp_path, compiled(tmp_path, "a.c", "int f(int key) { return key; }", *flags))
    )
    assert content["core"] == "cortex-m33" and "Cortex-M7" in path.read_text()

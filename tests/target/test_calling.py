"""The calling convention, with the compilers as its oracle; sequences of calls; share layouts."""

import struct
import tomllib

import numpy as np
import pytest
from conftest import missing, need

import leaklab
from leaklab._simulation import engines

# Each function copies the key's first word to `out`, which works only if both arrive.
TYPES = """
    typedef struct { uint32_t a, b; } pair;
    typedef struct { uint32_t w[5]; } wide;
    typedef struct { uint64_t a; uint32_t b; } aligned;
    typedef struct { float x, y, z; } vector;
    typedef struct { double x[4]; } doubles;
    typedef struct { const uint32_t *key; uint32_t len; } view;
    void f(void) {}
    #define TAKES(name, result, ...) result name(__VA_ARGS__, const uint32_t *key, uint32_t *out) \\
        { *out = *key; return (result){0}; }
    TAKES(a_float, int, float x)
    TAKES(a_struct, int, uint32_t a, pair p)
    TAKES(a_split_struct, int, uint32_t a, wide w)
    TAKES(an_aligned_struct, int, uint32_t a, aligned s)
    TAKES(long_numbers, uint64_t, uint32_t a, uint64_t b, uint8_t c, int64_t d)
    TAKES(float_structs, vector, vector v, double d, float x)
    TAKES(floats_on_the_stack, float, doubles a, doubles b, float x, uint32_t c, wide w)
    TAKES(a_returned_struct, wide, uint32_t a)
    TAKES(a_returned_pair, pair, uint32_t a)
    void a_view(uint8_t a, view v, uint32_t *out) { *out = *v.key; }
    void by_value(float x, int8_t pin, uint64_t key, uint32_t *out) { *out = (key >> 32) + pin; }
"""
FUNCTIONS = [line.split("(")[1].split(",")[0] for line in TYPES.splitlines() if " TAKES(" in line][
    1:
]


@pytest.fixture(params=engines.ENGINES)
def engine(request):
    return request.param if engines.is_installed(request.param) else missing(request.param)


@pytest.mark.parametrize(("compiler", "core"), [("clang", "cortex-m4"), ("gcc", "cortex-m3")])
def test_init_puts_every_argument_where_the_compiler_looks(firmware, tmp_path, compiler, core):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    elf = leaklab.build(firmware(TYPES, core=core), compiler=compiler).elf
    for name in [*FUNCTIONS, "a_view", "by_value"]:
        manifest = leaklab.init(elf, call=name, out=tmp_path / f"{name}.toml")
        roles = {n: b["role"] for n, b in tomllib.loads(manifest.read_text())["buffers"].items()}
        key = "v_key" if name == "a_view" else "key"
        assert (roles[key], roles["out"]) == ("secret", "output"), name
        if name == "by_value":
            after = leaklab.exec(manifest, inputs={"key": "00000000 05000000", "pin": "fe"}).buffers
            assert after["out"] == bytes([3, 0, 0, 0])
        else:
            after = leaklab.exec(manifest).buffers
            assert after["out"] == after[key][:4] != bytes(4), name


def test_values_and_results_pass_through_registers_on_every_engine(firmware, engine):
    code = """
        uint64_t f(uint32_t a, int64_t b, int16_t c, uint32_t d) { return b + a + c + d; }
        float scale(float x, double unused, float y) { return x * y; }
        void finish(uint32_t low, uint32_t high, uint32_t *out) { out[0] = high; out[1] = low; }
        uint64_t big(void);
        uint64_t widen(void) { return big() + 1; }
    """
    extra = """
        result = "sum"
        then = [
          { call = "scale", floats = [1.5, { double = 2.0 }, "y[0]"], float_result = "product" },
          { call = "finish", args = ["sum[0]", "sum[1]", "out"] },
          { call = "widen", result = "wide" },
        ]
        stubs.big = 0x1122334455667788
    """
    buffers = """
        key = { size = 4, role = "secret", fixed = "07000000" }
        c = { size = 2, role = "public", fixed = "feff" }
        y = { size = 4, role = "public", fixed = "00008040" }
        sum = { size = 8, role = "output" }
        product = { size = 4, role = "output" }
        out = { size = 8, role = "output" }
        wide = { size = 8, role = "output" }
    """
    args = '[1, { int64 = 0x500000000 }, "signed(c[0])", "key[0]"]'
    # In s0, d1 and then s1, which the double left free.
    extra = extra.replace('{ double = 2.0 }, "y[0]"', '"y[0]", { double = 2.0 }')
    after = leaklab.exec(firmware(code, buffers, args, extra), engine=engine).buffers
    assert after["out"] == struct.pack("<2I", 5, 6)
    assert after["product"] == struct.pack("<f", 6.0)
    assert after["wide"] == struct.pack("<Q", 0x1122334455667789)


def kinds(manifest, **options):
    checked = leaklab.check(manifest, traces=2000, model="transition", fixed_values=1, **options)
    return {(f.kind, f.function) for each in checked.assessments for f in each.findings}


def test_shares_in_registers_leak_only_where_they_meet(firmware):
    buffers, args = 'key = { size = 4, role = "secret", shares = 2 }', '["key[0]", "key[1]"]'
    assert not kinds(firmware("mvns r2, r0\nmvns r3, r1\nbx lr", buffers, args))
    assert kinds(firmware("mov r0, r1\nbx lr", buffers, args)) == {("power", "f")}


def test_a_secret_is_followed_through_a_sequence_and_all_of_it_is_observed(firmware):
    code = """
        uint32_t f(uint32_t key) { return 1000 / key; }
        uint32_t update(uint32_t state, uint32_t other) { return other / state; }
        uint32_t final(uint32_t state, uint32_t other) { return 1000 / other; }
    """
    extra = """
        result = "state"
        then = [{ call = "update", args = ["state[0]", 9] }, { call = "final", args = ["state[0]", 9] }]
    """
    buffers = 'key = { size = 4, role = "secret" }\nstate = { size = 4, role = "output" }'
    manifest = firmware(code, buffers, '["key[0]"]', extra)
    assert kinds(manifest, timing_only=True) == {("latency", "f"), ("latency", "update")}
    alone = leaklab.exec(firmware(code, buffers, '["key[0]"]')).instructions
    assert leaklab.exec(manifest).instructions > 2 * alone


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ("unsigned char *to, unsigned long long count", "out, 6"),
        ("void *context, unsigned char *to, unsigned count", "0, out, 6"),
        ("unsigned count, unsigned char *to", "6, out"),
    ],
)
def test_a_stub_takes_its_arguments_from_its_type(firmware, parameters, arguments):
    code = f"""
        __attribute__((weak)) int randombytes({parameters}) {{ return -1; }}
        void f(const uint8_t *key, uint8_t *out) {{ randombytes({arguments}); }}
    """
    out = leaklab.exec(firmware(code, extra='stubs.randombytes = "randombytes"')).buffers["out"]
    assert all(out[:6]) and not any(out[6:])


@pytest.mark.parametrize(
    ("args", "extra", "message"),
    [
        ('[1.5, "key"]', "", "go in `floats`"),
        ('["key[4]"]', "", "'key' has 4 words"),
        ('["kye[0]"]', "", "did you mean 'key'"),
        ("[]", 'structs.s = { fields = ["key", "key"] }', "two places"),
        ("[]", 'structs.s = { fields = ["key"], count = 3 }', "3 equal parts"),
        ("[]", 'serial = { receive = "f", input = "{key:octal}" }', "{key:hex}"),
        ("[]", 'serial = { receive = "f", input = "{key" }', "doubled braces"),
        ("[]", 'boot = "f"', "vector table"),
    ],
)
def test_mistakes_are_named(firmware, args, extra, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.build(firmware("float f(float x) { return x; }", args=args, extra=extra))


def test_the_firmware_recombines_every_share_layout(firmware):
    code = """
        typedef struct { uint16_t s[2][4]; uint8_t pk[3], pad; uint8_t z[4][2]; } element;
        void f(const element *sk, const uint32_t (*key)[3], const uint32_t (*long_key)[2], uint8_t *out) {
            for (int e = 0; e < 2; e++)
                for (int i = 0; i < 4; i++) {
                    ((uint16_t *)out)[4 * e + i] = (sk[e].s[0][i] + sk[e].s[1][i]) % 3329;
                    out[16 + 4 * e + i] = sk[e].z[i][0] ^ sk[e].z[i][1];
                    if (i < 3) out[40 + 3 * e + i] = sk[e].pk[i];
                }
            for (int i = 0; i < 2; i++)
                ((uint32_t *)out)[6 + i] = key[i][0] ^ __builtin_rotateright32(key[i][1], 5)
                    ^ __builtin_rotateright32(key[i][2], 10);
            uint64_t second = (uint64_t)long_key[1][1] << 32 | long_key[0][1];
            ((uint64_t *)out)[4] = ((uint64_t)long_key[1][0] << 32 | long_key[0][0])
                ^ __builtin_rotateright64(second, 10);
        }
    """
    buffers = """
        s = { size = 16, role = "secret", shares = 2, modulus = 3329 }
        z = { size = 8, role = "secret", shares = 2, interleave = 1 }
        key = { size = 8, role = "secret", shares = 3, interleave = 4, rotate = 5 }
        long = { size = 8, role = "secret", shares = 2, interleave = 4, rotate = { bits = 10, width = 8 } }
        pk = { size = 6, role = "public" }
        out = { size = 46, role = "output" }
    """
    extra = 'structs.sk = { fields = ["s", "pk", 1, "z"], count = 2 }'
    traces = leaklab.trace(
        firmware(code, buffers, '["sk", "key", "long", "out"]', extra), traces=20
    )
    expected = np.hstack([traces.inputs[name] for name in ("s", "z", "key", "long", "pk")])
    assert (
        np.array_equal(traces.outputs["out"], expected) and len(np.unique(expected, axis=0)) == 20
    )


def test_the_timing_check_knows_which_bytes_of_a_struct_are_secret(firmware):
    code = """
        typedef struct { uint32_t share[2], tag; } element;
        uint32_t f(const element *e) { return 99 / e[0].tag + 99 / e[1].tag; }
        uint32_t g(const element *e) { return 99 / e[1].share[1]; }
    """
    buffers = 'k = { size = 8, role = "secret", shares = 2 }\ntag = { size = 8, role = "public" }'
    extra = (
        'structs.e = { fields = ["k", "tag"], count = 2 }\nthen = [{ call = "g", args = ["e"] }]'
    )
    assert kinds(firmware(code, buffers, '["e"]', extra), timing_only=True) == {("latency", "g")}

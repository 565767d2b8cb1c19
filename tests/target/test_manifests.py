"""Manifests: what they can say, how people type them, and what is refused."""

import json
import subprocess
import tomllib

import jsonschema
import numpy as np
import pytest
from conftest import ROOT, need
from hypothesis import given, settings
from hypothesis import strategies as st

import leaklab
from leaklab._support.files import parse_hex

COPY = "ldm r0, {r2, r3}; stm r1, {r2, r3}; bx lr"
PINNED = (
    'key = { size = 4, role = "secret", fixed = "0a0b0c0d" }\nout = { size = 8, role = "output" }'
)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n\n\t"),
        lambda text: text.replace("secret", "Secret").replace("cortex-m4", "Cortex-M4"),
        lambda text: text.replace("0a0b0c0d", "0X0A0B0C0D"),
        lambda text: text.replace("0a0b0c0d", " 0a 0b 0c 0d "),
        lambda text: text.replace("0a0b0c0d", "0x0a, 0x0b, 0x0c, 0x0d"),
        lambda text: text.replace("size = 4", 'size = "0x4"'),
    ],
)
def test_a_manifest_as_people_type_it(firmware, retype):
    manifest = firmware(COPY, PINNED)
    manifest.write_bytes(retype(manifest.read_text()).encode())
    assert leaklab.exec(manifest).buffers["out"].hex() == "0a0b0c0d00000000"


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary(), st.sampled_from(["", " ", ":", ", 0x", "\n"]), st.booleans())
def test_hex_in_any_usual_spelling(content, separator, upper):
    text = separator.join(f"{byte:02x}" for byte in content)
    assert parse_hex(text.upper() if upper else text) == content


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("call =", "cal =", "unknown key 'cal'; did you mean 'call'"),
        ("fixed =", "fixd =", "unknown key 'buffers.key.fixd'; did you mean 'fixed'"),
        ('call = "f"', "", "the key 'call' is missing"),
        ('call = "f"', 'call = "ff"', "no such symbol; did you mean 'f'|undefined symbol"),
        ("0a0b0c0d", "0a0b0c", "buffers.key: `fixed` has 3 bytes, but `size` is 4"),
        ("0a0b0c0d", "a b c d", "odd number of hex digits"),
        ('"0a0b0c0d"', "0x0a0b0c0d", "in quotes"),
        ('"secret"', '"private"', "buffers.key.role: Input should be 'secret'"),
        ('"secret"', '"random"', "cannot be `fixed`"),
        ('["key", "out"]', '["key", "uot"]', "did you mean 'out'"),
        ("size = 8", "size = 200000", "too little RAM.*`ram`"),
        ("size = 8", "size = 99999999999", "less than or equal"),
        ("size = 8", "size = true", "expected a number"),
        (
            "[buffers]",
            "[memory]\nram = { start = 0x20000000, size = 0x40000000 }\n[buffers]",
            "limit of 16 MiB",
        ),
        ("[buffers]", 'elf = "a.elf"\n[buffers]', "either `elf` or `sources`"),
        ("[buffers]", 'extends = "case0.toml"\n[buffers]', "circle"),
        ("[buffers]", "format_version = 2\n[buffers]", "upgrade leaklab"),
        ("[buffers]", 'declassify = { g = "why" }\n[buffers]', "no function"),
        ("[buffers]", 'declassify = { f = " " }\n[buffers]', "declassify.f"),
        ("[buffers]", "[buffers", "not valid TOML.*line"),
    ],
)
def test_a_mistake_is_named(firmware, old, new, message):
    manifest = firmware(COPY, PINNED)
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.tvla(manifest, traces=10)


def test_xor_and_additive_shares(firmware):
    def shares(modulus, **options):
        buffers = f'key = {{ size = 4, role = "secret", shares = 2{modulus} }}\nout = {{ size = 8, role = "output" }}'
        traces = leaklab.trace(firmware(COPY, buffers), traces=4000, **options)
        return traces.inputs["key"].copy().view("<u2"), *np.split(
            traces.outputs["out"].copy().view("<u2"), 2, axis=1
        )

    secret, first, second = shares("")
    assert np.array_equal(first ^ second, secret) and len(np.unique(second)) > 7000
    secret, first, second = shares(", modulus = 3329")
    assert np.array_equal((first + second) % 3329, secret)
    assert max(first.max(), second.max()) < 3329 < 1.15 * len(np.unique(second))
    secret, first, second = shares(", modulus = 3329", masks=False)
    assert np.array_equal(first, secret) and not second.any()


def test_a_shared_output_is_shown_unshared(firmware):
    buffers = 'key = { size = 4, role = "secret", shares = 2 }\nout = { size = 4, role = "output", shares = 2 }'
    result = leaklab.exec(firmware(COPY, buffers), inputs={"key": b"leak"})
    assert result.buffers == {"key": b"leak", "out": b"leak"}


def test_byte_ranges_have_their_own_roles(firmware):
    buffers = (
        'key = { size = 8, role = "public", ranges = [{ start = 4, size = 4, role = "secret" }] }'
    )
    manifest = firmware(
        "ldr r2, [r0]; cbz r2, 1f; nop; 1: ldr r3, [r0, #4]; bx lr", buffers, '["key"]'
    )
    assert [f.instruction for f in leaklab.tvla(manifest, traces=500).findings] == [
        "ldr r3, [r0, #4]"
    ]


GLOBALS = """
    uint32_t key, offset = 1000, prepared;
    void prepare(uint32_t factor) { prepared = key * factor; }
    uint32_t f(int a, int b, int c, int d, int e, const uint32_t *last) {
        return prepared + a + b + c + d + 10 * e + *last;
    }
"""


def test_globals_set_up_calls_and_stack_arguments(firmware):
    buffers = 'key = { symbol = "key", size = 4, role = "secret", fixed = "07000000" }'
    manifest = firmware(
        GLOBALS,
        buffers,
        '[1, 2, 3, -4, 5, "&offset"]',
        'setup = [{ call = "prepare", args = [3] }]',
    )
    assert leaklab.exec(manifest).returned == 21 + 2 + 50 + 1000


def test_inputs_from_a_file(firmware, tmp_path):
    manifest = firmware(
        COPY,
        'key = { size = 2, role = "secret", file = "keys.txt" }\nout = { size = 8, role = "output" }',
    )
    (tmp_path / "keys.txt").write_bytes("\ufeff0x0A0b\r\n\r\n# next\r\nff 00\r\n".encode())
    assert [row.tobytes().hex() for row in leaklab.trace(manifest, traces=3).inputs["key"]] == [
        "0a0b",
        "ff00",
        "0a0b",
    ]
    (tmp_path / "keys.txt").write_text("0a0b\n0a\n")
    with pytest.raises(leaklab.LeaklabError, match=r"keys.txt:2 has 1 bytes"):
        leaklab.trace(manifest, traces=3)


def test_a_generator_shapes_both_classes(firmware, tmp_path):
    (tmp_path / "make.py").write_text(
        "def make(draw):\n    return {'key': draw.secret('s', 16) & 0xF0}"
    )
    manifest = firmware("ldr r2, [r0]; and r3, r2, #15; bx lr", extra='generator = "make.py:make"')
    assert [f.instruction for f in leaklab.tvla(manifest, traces=500, model="value").findings] == [
        "ldr r2, [r0]"
    ]


def test_operations_and_extends(firmware, tmp_path):
    base = firmware("movs r0, #1; bx lr; g: movs r0, #2; bx lr")
    (tmp_path / "sub").mkdir()
    (path := tmp_path / "sub" / "both.toml").write_text(
        f'extends = "../{base.name}"\n[operations.one]\n[operations.two]\ncall = "g"'
    )
    assert [leaklab.exec(f"{path}:{name}").returned for name in ("one", "two")] == [1, 2]


def test_a_stripped_elf_works_by_address(firmware, tmp_path):
    built = leaklab.build(firmware("nop; ldr r2, [r0]; bx lr"))
    subprocess.run(
        [need("arm-none-eabi-strip"), built.elf, "-o", tmp_path / "bare.elf"], check=True
    )
    with pytest.raises(leaklab.LeaklabError, match="give the address"):
        leaklab.init(tmp_path / "bare.elf")
    manifest = leaklab.init(tmp_path / "bare.elf", call="0x08000001")
    (finding,) = leaklab.tvla(manifest, traces=500, window="0x08000002..0x08000004").findings
    assert (finding.address, finding.function, finding.file) == (0x08000002, "(unnamed)", None)


def test_the_published_schema_is_current_and_fits_the_bundled_manifests(cli, firmware):
    schema = json.loads((ROOT / "docs" / "manifest.schema.json").read_text())
    assert json.loads(cli("schema").stdout) == schema
    validator = jsonschema.Draft202012Validator(schema)
    for path in [
        firmware(COPY, PINNED),
        *ROOT.glob("targets/**/*.toml"),
        *ROOT.glob("examples/**/gadget.toml"),
    ]:
        validator.validate(tomllib.loads(path.read_text()))
    assert not validator.is_valid({"call": "f", "windw": "g"})

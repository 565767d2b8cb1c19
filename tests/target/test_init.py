"""From an ELF to a finding: what `leaklab init` reads, and that its manifest runs."""

import json
import os
import subprocess
import tomllib

import pytest
from conftest import missing, need
from jsonschema import validate

import leaklab
from leaklab._target.compiler import find_toolchain
from leaklab._target.published_schema import json_schema

C = """
    typedef struct { uint32_t words[6]; } secret_key;
    void randombytes(uint8_t *to, uint32_t count) { *(volatile uint32_t *)0x50060808 = *to + count; }
    void helper(int unused) { (void)unused; }
    void f(uint8_t *out, const secret_key *key, const uint8_t (*nonce)[12], uint64_t tweak, uint32_t len) {
        out[len - 1] = key->words[5] ^ (*nonce)[11] ^ tweak;
    }
"""
# Without `core`, so that it builds wherever rustc is, with no Cortex-M library installed.
RUST = """
#![feature(no_core, lang_items, auto_traits)]
#![no_core]
#![allow(internal_features)]
#[lang = "pointee_sized"] trait PointeeSized {}
#[lang = "meta_sized"] trait MetaSized: PointeeSized {}
#[lang = "sized"] trait Sized: MetaSized {}
#[lang = "freeze"] unsafe auto trait Freeze {}
#[lang = "copy"] trait Copy {}
impl Copy for u32 {}
pub struct Key { pub low: u32, pub high: u32 }
#[inline(always)]
fn upper(key: &Key) -> u32 {
    key.high
}
#[no_mangle]
pub extern "C" fn seal(out: &mut u32, key: &Key) {
    *out = upper(key);
}
#[inline(never)]
pub fn compare(key: &[u8], guess: &[u8], _round: u32, out: &mut u32, by_value: Key) {
    *out = by_value.high;
}
"""


def started(elf, tmp_path, **options):
    path = leaklab.init(elf, out=tmp_path / "made.toml", **options)
    content = tomllib.loads(path.read_text())
    validate(content, json_schema())
    return content, leaklab.check(path, traces=1000, model="transition").assessments[0].findings


@pytest.mark.parametrize(
    ("compiler", "core"), [("clang", "cortex-m4"), ("clang", "cortex-m0"), ("gcc", "cortex-m3")]
)
def test_c_is_read_from_its_debug_data(firmware, tmp_path, compiler, core):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    elf = leaklab.build(firmware(C, core=core), compiler=compiler).elf
    made, findings = started(elf, tmp_path)
    assert (made["call"], made["core"], made["stubs"]) == (
        "f",
        core,
        {"randombytes": "randombytes"},
    )
    assert made["args"] == ["out", "key", "nonce", 0, {"int64": 0}, 16]
    assert made["buffers"] == {
        "out": {"size": 16, "role": "output"},
        "key": {"size": 24, "role": "secret"},
        "nonce": {"size": 12, "role": "public"},
    }
    assert {(finding.function, finding.line) for finding in findings} == {("f", 7)}


def test_globals_become_buffers(firmware, tmp_path):
    code = "uint8_t master_key[32], result[4];\nvoid f(void) { result[0] = master_key[31]; }"
    made, findings = started(leaklab.build(firmware(code)).elf, tmp_path, call="f")
    assert made["buffers"]["master_key"] == {"symbol": "master_key", "size": 32, "role": "secret"}
    assert findings


def test_assembly_works_and_so_does_a_stripped_elf_by_address(firmware, tmp_path, invoke):
    elf = leaklab.build(firmware("nop\nldr r2, [r1]\nbx lr")).elf
    _, (finding,) = started(elf, tmp_path, call="f")
    assert (finding.function, finding.line) == ("f", 8)
    need("arm-none-eabi-gcc")
    subprocess.run(["arm-none-eabi-strip", "-o", tmp_path / "bare.elf", elf], check=True)
    assert "--call 0x" in invoke("init", "bare.elf", status=2).stderr
    invoke("init", "bare.elf", "--call", "0x08000000")
    (bare,) = json.loads(invoke("check", "bare.toml", "--json", status=1).stdout)["findings"]
    assert (bare["address"], bare["file"]) == (finding.address, None)


def test_rust_works(tmp_path):
    (tmp_path / "seal.rs").write_text(RUST)
    command = [
        need("rustc"),
        "seal.rs",
        "--target=thumbv7em-none-eabihf",
        "--crate-type=lib",
        "--emit=obj",
        "-g",
        "-O",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"RUSTC_BOOTSTRAP": "1"}, check=False
    )
    if done.returncode:
        missing("a rustc with these language items")
    link = [
        *find_toolchain("clang", "cortex-m4").link,
        "seal.o",
        "-e",
        "seal",
        "--image-base=0x08000000",
    ]
    link += ["--defsym=__aeabi_unwind_cpp_pr0=0", "-o", "seal.elf"]
    subprocess.run(link, cwd=tmp_path, check=True)
    made, findings = started(tmp_path / "seal.elf", tmp_path, call="seal")
    load = min(findings, key=lambda finding: finding.address)
    assert made["buffers"]["key"] == {"size": 8, "role": "secret"}
    assert made["buffers"]["out"]["role"] == "output"
    assert (load.function, load.line, load.inlined_in[0].line) == ("seal::upper", 14, 18)
    path = leaklab.init(tmp_path / "seal.elf", call="seal::compare")
    assert tomllib.loads(path.read_text())["args"][:6] == [
        "key",
        "len(key)",
        "guess",
        "len(guess)",
        0,
        "out",
    ]


def test_attributes_of_no_length_leave_the_core_a_guess(firmware, tmp_path):
    content = bytearray(leaklab.build(firmware("bx lr")).elf.read_bytes())
    start = content.index(b"aeabi\0\1")
    content[start - 4 : start] = content[start + 7 : start + 11] = bytes(4)
    (tmp_path / "own.elf").write_bytes(content)
    assert 'core = "cortex-m4"' in leaklab.init(tmp_path / "own.elf").read_text()


def test_an_existing_manifest_is_kept(firmware, invoke, tmp_path):
    (tmp_path / "own.elf").write_bytes(leaklab.build(firmware("bx lr")).elf.read_bytes())
    (tmp_path / "own.toml").write_text("mine")
    assert "--force" in invoke("init", "own.elf", status=2).stderr
    assert (tmp_path / "own.toml").read_text() == "mine"

"""Every linker's image gives its data, or is refused with a way forward."""

import re
import struct
import subprocess
import tomllib

import pytest
from conftest import need
from linked import (
    SCRIPT,
    START,
    compiled,
    flash_image,
    intel_hex,
    linked,
    manifest_for,
    program_headers,
)

import leaklab

CALL = 'call = "f"\nargs = ["key", "out"]\n'
# With `rounds` zero the key is never used, and a check would pass.
USES_DATA = """
    uint32_t rounds = 3, cleared;
    __attribute__((noinline)) void f(const uint32_t *key, uint32_t *out) {
        *out = rounds + cleared;
        if (rounds) out[0] += *key / rounds;
    }
"""
MAIN = "int main(void) { while (!(*(volatile uint32_t *)0x40021000 & 0x20000)); for (;;); }"


def answer(manifest):
    return int.from_bytes(
        leaklab.exec(manifest, inputs={"key": "09000000"}).buffers["out"], "little"
    )


def timing_findings(manifest):
    (assessment,) = leaklab.check(manifest, timing_only=True).assessments
    return {(finding.kind, finding.function) for finding in assessment.findings}


def as_arm_links(elf):
    """One segment in flash with every permission, no attributes, and RAM in the sections alone."""
    content = bytearray(elf.read_bytes())
    headers = program_headers(content)
    loads = [fields for fields in headers.values() if fields[0] == 1 and fields[4]]
    start, size = loads[0][1], loads[-1][1] + loads[-1][4] - loads[0][1]
    assert size == len(flash_image(elf))
    for at in headers:
        content[at : at + 32] = bytes(32)
    struct.pack_into(
        "<8I", content, min(headers), 1, start, 1 << 27, 1 << 27, size, size + 64, 7, 8
    )
    elf.write_bytes(content.replace(b"aeabi\0", b"other\0"))
    return elf


def test_arms_layout_has_its_data_and_its_flash_is_flash(tmp_path):
    code = (
        USES_DATA
        + 'void g(void) { *(volatile int *)0x08000000 = 0; }\n__asm__(".ident \\"--cpu=Cortex-M3\\"");'
    )
    elf = as_arm_links(linked(tmp_path, compiled(tmp_path, "a.c", code, core="cortex-m3")))
    made = leaklab.init(elf, call="f")
    assert tomllib.loads(made.read_text())["core"] == "cortex-m3"
    assert answer(made) == 6 and timing_findings(made) == {("latency", "f")}
    with pytest.raises(leaklab.LeaklabError, match="write to flash"):
        leaklab.exec(manifest_for(elf, 'call = "g"'))


def test_arms_packed_data_is_unpacked_by_its_own_code(tmp_path):
    code = """
        __attribute__((noinline)) void __rt_entry(void) { __asm__("bkpt 0xAB"); }
        void __main(void) { rounds ^= 0xA; __rt_entry(); }
    """
    elf = as_arm_links(linked(tmp_path, compiled(tmp_path, "a.c", USES_DATA + code)))
    assert answer(manifest_for(elf, CALL)) == 9 + 1


def as_iar_links(tmp_path, initialiser, function=USES_DATA):
    code = f"""
        __attribute__((noinline)) void {initialiser}(void) {{ rounds = 3; }}
        __attribute__((noinline)) int main(void) {{ for (;;); }}
        void reset(void) {{ {initialiser}(); main(); }}
        __attribute__((section(".isr_vector"), used)) void *const vectors[] = {{ (void *)0x20008000, reset }};
    """
    script = SCRIPT.replace(".data 0x20000000 : AT(_sidata)", '"P2 rw" 0x20000000 (NOLOAD) :')
    elf = linked(tmp_path, compiled(tmp_path, "a.c", function + code), script=script)
    content = bytearray(elf.read_bytes())
    for at, fields in program_headers(content).items():
        content[at : at + 32] = bytes(32) if fields[2] >= 0x2000_0000 else content[at : at + 32]
    elf.write_bytes(content)
    return elf


def test_iars_layout_is_filled_by_its_own_code(tmp_path):
    assert answer(manifest_for(as_iar_links(tmp_path, "__iar_data_init3"), CALL)) == 6


def test_data_that_cannot_be_seen_is_refused_with_ways_that_work(tmp_path):
    elf = as_iar_links(tmp_path, "fill")
    with pytest.raises(leaklab.LeaklabError, match=r'RAM at 0x2000000.*boot = "main"'):
        leaklab.exec(manifest_for(elf, CALL))
    assert answer(manifest_for(elf, CALL + 'boot = "main"')) == 6
    assert answer(manifest_for(elf, CALL + 'setup = ["fill"]')) == 6
    assert answer(manifest_for(elf, CALL + "startup = false")) == 0
    assert answer(leaklab.init(elf, call="f", force=True)) == 6


def test_data_that_only_a_rare_input_reads_is_refused_too(tmp_path):
    guarded = """
        volatile uint32_t rounds = 3;
        __attribute__((noinline)) void f(const uint32_t *key, uint32_t *out, uint32_t command) {
            *out = *key;
            if (command == 0x5a17c3e9 && rounds) *out = *key / rounds;
        }
    """
    call = CALL.replace('"out"', '"out", "command[0]"')
    manifest = manifest_for(as_iar_links(tmp_path, "fill", guarded), call)
    manifest.write_text(manifest.read_text() + '\ncommand = { size = 4, role = "public" }')
    assert leaklab.exec(manifest).instructions
    with pytest.raises(leaklab.LeaklabError, match=r'RAM at 0x2000000.*boot = "main"'):
        leaklab.check(manifest, timing_only=True)


@pytest.mark.parametrize("form", ["hex", "bin"])
def test_what_init_writes_for_a_bare_image_runs_with_its_data(tmp_path, invoke, form):
    elf = linked(tmp_path, compiled(tmp_path, "a.c", USES_DATA + START + MAIN, "-fno-inline"))
    address = leaklab.build(manifest_for(elf, CALL)).firmware.code_address("f", "")
    image = flash_image(elf)
    (tmp_path / f"bare.{form}").write_bytes(intel_hex(image).encode() if form == "hex" else image)
    base = ["--base", "0x08000000"] * (form == "bin")
    if base:
        assert "--base" in invoke("init", "bare.bin", status=2).stderr
    invoke("init", f"bare.{form}", "--call", hex(address), *base)
    made = tmp_path / "bare.toml"
    assert tomllib.loads(made.read_text())["buffers"] == {
        "arg0": {"size": 4, "role": "secret"},
        "arg1": {"size": 4, "role": "output"},
    }
    assert leaklab.exec(made, inputs={"arg0": "09000000"}).buffers["arg1"][0] == 6
    assert timing_findings(made) == {("latency", "(unnamed)")}
    made.write_text(re.sub("boot = .*", "", made.read_text()))
    assert "start-up code" in invoke("exec", made, status=2).stderr


def test_a_damaged_hex_file_is_refused(tmp_path):
    (tmp_path / "a.hex").write_text(intel_hex(bytes(range(32))).replace("0102", "0103"))
    with pytest.raises(leaklab.LeaklabError, match="damaged Intel HEX"):
        leaklab.init(tmp_path / "a.hex", call="0x08000000")


CONSTRUCTED = """
    uint32_t table[2], master, derived;
    volatile uint32_t three = 3;
    __attribute__((constructor(102))) void second(void) { table[1] = 2 * table[0]; }
    __attribute__((constructor(101))) void first(void) { table[0] = three; }
    __attribute__((constructor)) void derive(void) { derived = master + 1; }
    void f(const uint32_t *key, uint32_t *out) { *out = table[1] + 0 * *key; }
    uint32_t g(void) { return 99 / derived; }
"""


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_constructors_run_in_order_and_leave_flash_as_flash(firmware, compiler):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    target = leaklab.build(firmware(CONSTRUCTED), compiler=compiler)
    assert leaklab.exec(target).buffers["out"][0] == 6
    assert [region.start for region in target.layout.regions if region.writable] == [0x2000_0000]


def test_a_constructor_that_reads_a_secret_runs_in_every_trace(firmware):
    manifest = firmware(CONSTRUCTED, 'key = { size = 4, role = "secret", symbol = "master" }', "[]")
    manifest.write_text(manifest.read_text().replace('call = "f"', 'call = "g"'))
    assert leaklab.exec(manifest, inputs={"key": "08000000"}).returned == 11
    assert timing_findings(manifest) == {("latency", "g")}


def test_a_constructor_that_faults_can_be_left_out(firmware):
    code = "__attribute__((constructor)) void c(void) { *(volatile int *)0x40000000 = 1; } void f(void) {}"
    with pytest.raises(
        leaklab.LeaklabError, match=r"start-up code failed .* in c .*startup = false"
    ):
        leaklab.exec(firmware(code))
    assert leaklab.exec(firmware(code, extra="startup = false")).instructions == 1


@pytest.mark.parametrize("engine", ["lockstep", "unicorn"])
def test_a_key_in_flash_differs_from_trace_to_trace(firmware, engine):
    code = """
        const uint8_t before = 7, provisioned[6] = {1}, after = 9;
        void f(uint8_t *out) {
            out[0] = *(const volatile uint8_t *)&before + *(const volatile uint8_t *)&after;
            out[1] = 99 / (((const volatile uint8_t *)provisioned)[5] | 1);
        }
    """
    buffers = 'key = { size = 6, role = "secret", symbol = "provisioned" }\nout = { size = 2, role = "output" }'
    manifest = firmware(code, buffers, '["out"]')
    traces = leaklab.trace(manifest, traces=20, engine=engine)
    assert traces.outputs["out"].tolist() == [
        [16, 99 // (k | 1)] for k in traces.inputs["key"][:, 5]
    ]
    assert timing_findings(manifest) == {("latency", "f")}


CPP = """
    namespace crypto {
    struct Aes {
        uint32_t key[4];
        uint32_t enc(uint32_t block) const;
        uint32_t dec(uint32_t block) const;
        uint32_t dec(uint32_t block, bool) const;
    };
    uint32_t Aes::enc(uint32_t block) const { return block / key[3]; }
    uint32_t Aes::dec(uint32_t block) const { return 1; }
    uint32_t Aes::dec(uint32_t block, bool) const { return 2; }
    }
"""


def test_cpp_names_are_typed_and_shown_as_in_the_source(tmp_path):
    elf = linked(tmp_path, compiled(tmp_path, "a.cpp", CPP))
    made = leaklab.init(elf, call="crypto::Aes::enc")
    content = tomllib.loads(made.read_text())
    assert (content["call"], content["buffers"]) == (
        "crypto::Aes::enc",
        {"this": {"size": 16, "role": "secret"}},
    )
    assert timing_findings(made) == {("latency", "crypto::Aes::enc")}
    for name in ("crypto::Aes::enc", "_ZNK6crypto3Aes3encEj"):
        excused = made.with_name("excused.toml")
        excused.write_text(f'extends = "{made.name}"\ndeclassify."{name}" = "a test"')
        assert leaklab.check(excused, timing_only=True).passed
    with pytest.raises(leaklab.LeaklabError, match=r"several.*dec\(unsigned int, bool\) const"):
        leaklab.build(manifest_for(elf, 'call = "crypto::Aes::dec"'))
    assert (
        leaklab.exec(
            manifest_for(elf, 'call = "crypto::Aes::dec(unsigned int,bool) const"')
        ).returned
        == 2
    )


def test_two_local_symbols_are_told_apart_by_their_file(tmp_path):
    code = "__attribute__((used)) static int sbox(void) {{ return {}; }}"
    elf = linked(
        tmp_path, *(compiled(tmp_path, f"{n}.c", code.format(i)) for i, n in enumerate("ab"))
    )
    with pytest.raises(leaklab.LeaklabError, match=r"a\.c:sbox, b\.c:sbox"):
        leaklab.build(manifest_for(elf, 'call = "sbox"'))
    assert leaklab.exec(manifest_for(elf, 'call = "src/b.c:sbox"')).returned == 1


UNFINISHED = """
    void randombytes(uint8_t *to, unsigned long long count), elsewhere(void);
    extern const uint8_t table[];
    double unused(double x) { return x / 3; }
    void calls(void) { elsewhere(); }
    int reads(void) { return table[200]; }
    void f(const uint8_t *key, uint8_t *out) { randombytes(out, 4); out[0] = 99 / key[0]; }
"""


@pytest.mark.parametrize("form", ["object", "archive"])
def test_unlinked_code_runs(tmp_path, form):
    image = compiled(tmp_path, "a.c", UNFINISHED, core="cortex-m3")
    if form == "archive":
        zig = leaklab._target.compiler.find_toolchain("clang", "cortex-m3").link[0]
        subprocess.run([zig, "ar", "rc", "lib.a", image], cwd=tmp_path, check=True)
        image = tmp_path / "lib.a"
    made = leaklab.init(image)
    content = tomllib.loads(made.read_text())
    assert (content["elf"], content["core"], content["call"]) == (image.name, "cortex-m3", "f")
    assert all(leaklab.exec(made).buffers["out"][1:4])
    assert timing_findings(made) == {("latency", "f")}


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_what_sources_leave_undefined_is_a_stub_or_faults_by_name(firmware, compiler):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    target = leaklab.build(
        firmware(UNFINISHED, extra='stubs.randombytes = "randombytes"'), compiler=compiler
    )
    assert all(leaklab.exec(target).buffers["out"][1:4])
    for call, name in (("calls", "elsewhere"), ("reads", "table")):
        with pytest.raises(leaklab.LeaklabError, match=f"undefined symbol {name}: add the file"):
            leaklab.exec(target.altered(call=call))


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_sources_are_built_as_the_user_would(firmware, tmp_path, compiler):
    if compiler == "gcc":
        need("arm-none-eabi-gcc")
    code = """
        #include <string.h>
        #include "own.h"
        uint32_t f(const uint8_t *p) { uint32_t word; memcpy(&word, p, 4); return word + OWN; }
    """
    (tmp_path / "port").mkdir()
    (tmp_path / "port" / "own.h").write_text("#define OWN 0")
    plain = leaklab.build(firmware(code, extra='cflags = ["-Iport", "-Os"]'), compiler=compiler)
    assert (plain.opt, leaklab.exec(plain).instructions) == ("Os", 2)
    calling = leaklab.build(
        firmware(code, extra='cflags = ["-Iport", "-fno-builtin"]'), compiler=compiler
    )
    assert leaklab.exec(calling).instructions > 10


def test_init_gives_a_large_image_enough_flash(tmp_path):
    code = "const uint8_t filler[2 << 20] = {1};" + USES_DATA
    made = leaklab.init(linked(tmp_path, compiled(tmp_path, "a.c", code)), call="f")
    assert answer(made) == 6

"""Firmware that boots, and then talks over a UART."""

import re
import tomllib

import pytest
from conftest import missing
from linked import START, compiled, linked, manifest_for

import leaklab
from leaklab._simulation import engines

# It speaks as ChipWhisperer's firmware does, and its cipher divides by a byte of the key.
APPLICATION = r"""
    #define REGISTER(address) (*(volatile uint32_t *)(address))
    uint8_t key[16], offset = 1;
    volatile uint32_t boots, sink;
    char getch(void) { while (!(REGISTER(0x4001381C) & 0x20)); return REGISTER(0x40013824); }
    void putch(char c) { while (!(REGISTER(0x4001381C) & 0x80)); REGISTER(0x40013828) = c; }
    void trigger_high(void) { REGISTER(0x48000018) = 1; }
    void trigger_low(void) { REGISTER(0x48000028) = 1; }
    void aes_indep_key(const uint8_t *k) { for (int i = 0; i < 16; i++) key[i] = k[i]; }
    void encrypt(uint8_t *block) {
        for (int i = 0; i < 16; i++) block[i] = (block[i] ^ key[i]) + offset + boots;
        sink = 999 / (key[0] | 1);
    }
    static uint8_t digit(void) { uint8_t c = getch(); return (c & 15) + 9 * (c >> 6); }
    static void put_digit(uint32_t n) { putch('0' + n + 7 * (n + 6 >> 4)); }
    void simpleserial_get(void) {
        uint8_t block[16], command = getch();
        for (int i = 0; i < 16; i++) { block[i] = digit() << 4; block[i] |= digit(); }
        getch();
        if (command == 'k') aes_indep_key(block);
        else {
            trigger_high(); encrypt(block); trigger_low();
            putch('r');
            for (int i = 0; i < 16; i++) { put_digit(block[i] >> 4); put_digit(block[i] & 15); }
            putch('\n');
        }
        putch('z'); putch('0'); putch('0'); putch('\n');
    }
    uint32_t ticking(void) { return REGISTER(0xE000E014) + (REGISTER(0xE000E010) & 1); }
    int main(void) {
        REGISTER(0xE000ED08) = 0x08000000;
        while ((REGISTER(0x40021004) & 0xC) != 0xC);
        REGISTER(0xE000E014) = 1000; REGISTER(0xE000E010) = 5;
        while (!(REGISTER(0xE000E010) & 0x10000));
        boots++;
        putch('h');
        for (;;) simpleserial_get();
    }
"""
BUFFERS = """
    [buffers]
    key = { size = 16, role = "secret" }
    text = { size = 16, role = "public" }
    out = { size = 16, role = "output" }
    [memory]
    peripherals = [
      { start = 0x40000000, size = 0x30000, reads = 0xA0 }, { start = 0x48000000, size = 0x400 },
      { start = 0x40021004, size = 4, reads = 12 },
    ]
"""
SERIAL = r"""
    boot = "simpleserial_get"
    serial.input = "k{key:hex}\np{text:hex}\n"
    serial.output = "z00\nr{out:hex}\nz00\n"
"""
FUNCTIONS = SERIAL + 'serial.receive = "getch"\nserial.send = "putch"\n'
REGISTERS = SERIAL + "serial.receive = 0x40013824\nserial.send = 0x40013828\n"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    return linked(folder, compiled(folder, "a.c", APPLICATION + START, "-fno-inline", "-w"))


def findings(manifest):
    (assessment,) = leaklab.check(manifest, timing_only=True).assessments
    return {(finding.kind, finding.function) for finding in assessment.findings}


@pytest.mark.parametrize(
    ("engine", "line"),
    [
        *((e, FUNCTIONS) for e in ("lockstep", "unicorn", "qemu")),
        ("lockstep", REGISTERS),
        ("unicorn", REGISTERS),
    ],
    ids=lambda value: {FUNCTIONS: "functions", REGISTERS: "registers"}.get(value),
)
def test_it_boots_once_and_answers_each_trace(elf, engine, line):
    if not engines.is_installed(engine):
        missing(engine)
    traces = leaklab.trace(manifest_for(elf, line, BUFFERS), traces=9, engine=engine, threads=1)
    assert (traces.outputs["out"] == (traces.inputs["key"] ^ traces.inputs["text"]) + 2).all()


@pytest.mark.parametrize("line", [FUNCTIONS, REGISTERS], ids=["functions", "registers"])
def test_a_secret_is_followed_through_the_line(elf, line):
    assert findings(manifest_for(elf, line, BUFFERS)) == {("latency", "encrypt")}


def test_a_uarts_registers_are_refused_where_they_cannot_work(elf):
    with pytest.raises(leaklab.LeaklabError, match="lockstep and unicorn"):
        leaklab.exec(manifest_for(elf, REGISTERS, BUFFERS), engine="qemu")


def test_a_wrong_or_missing_reply_is_a_fault(elf):
    with pytest.raises(leaklab.LeaklabError, match="byte 0 that the firmware sent is 'z'"):
        leaklab.exec(manifest_for(elf, FUNCTIONS.replace('"z00', '"'), BUFFERS))
    with pytest.raises(leaklab.LeaklabError, match=r"sent 4 bytes, but `serial\.output` has 42"):
        leaklab.exec(manifest_for(elf, FUNCTIONS + 'stop = "trigger_low"', BUFFERS))


@pytest.mark.parametrize("engine", ["lockstep", "unicorn"])
def test_stop_ends_the_call(elf, engine):
    line = re.sub("serial.output.*", "", FUNCTIONS)
    whole, early, earlier = (
        leaklab.exec(manifest_for(elf, line + stop, BUFFERS), engine=engine).instructions
        for stop in ("", 'stop = "trigger_low"', 'stop = "aes_indep_key"')
    )
    assert whole > early > earlier > 100


def test_a_function_is_called_in_the_state_that_booting_left(elf):
    assert (
        leaklab.exec(
            manifest_for(elf, 'boot = "simpleserial_get"\ncall = "ticking"', BUFFERS)
        ).returned
        == 1001
    )


def test_booting_may_not_use_a_secret(elf):
    buffers = BUFFERS.replace(
        'size = 16, role = "secret"', 'size = 4, role = "secret", symbol = "boots"'
    )
    with pytest.raises(leaklab.LeaklabError, match="booting reads the secret 'key'"):
        leaklab.build(manifest_for(elf, FUNCTIONS, buffers))


def test_the_line_that_a_poll_is_given_releases_it(elf):
    text, given = (
        FUNCTIONS + "max_instructions = 20000",
        "{ start = 0x40021004, size = 4, reads = 12 }",
    )
    with pytest.raises(leaklab.LeaklabError, match=r"in main .* waits for ever") as raised:
        leaklab.exec(manifest_for(elf, text, BUFFERS.replace(given + ",", "")))
    line = re.search(r"`(\{.*\})`", str(raised.value))[1]
    assert any(leaklab.exec(manifest_for(elf, text, BUFFERS.replace(given, line))).buffers["out"])


def test_long_work_beside_a_register_is_not_taken_for_a_poll(firmware):
    code = "void f(void) { for (volatile int i = 0; i < 900000; i++) *(volatile int *)0x40000000 |= 1; }"
    extra = "max_instructions = 5000\nmemory.peripherals = [{ start = 0x40000000, size = 4 }]"
    with pytest.raises(leaklab.LeaklabError, match="raise `max_instructions`"):
        leaklab.exec(firmware(code, extra=extra))


def test_a_function_that_receives_several_bytes_is_fed_by_its_type(firmware):
    code = """
        typedef struct { int number; } handle;
        __attribute__((weak)) int uart_read(handle *h, uint8_t *to, uint16_t count, uint32_t timeout) { return 1; }
        __attribute__((weak)) int uart_put(handle *h, const uint8_t *byte) { return 1; }
        void f(void) {
            uint8_t frame[18];
            while (!uart_read(0, frame, 18, 99))
                for (int i = 17; i > 1; i--) uart_put(0, frame + i);
        }
    """
    extra = r'serial = { receive = "uart_read", input = "\u00ff{{{key}", send = "uart_put", output = "{out}" }'
    after = leaklab.exec(firmware(code, args="[]", extra=extra)).buffers
    assert after["out"] == after["key"][::-1]


def test_init_knows_simple_serial(elf):
    made = leaklab.init(elf, out=elf.with_name("made.toml"))
    assert tomllib.loads(made.read_text())["window"] == "trigger_high..trigger_low"
    after = leaklab.exec(made, inputs={"key": bytes(16), "plaintext": bytes(range(16))}).buffers
    assert after["ciphertext"] == bytes(range(2, 18))

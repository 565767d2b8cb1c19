"""Shares and probes, against what the inputs imply."""

import h5py
import numpy as np
import pytest

import leaklab

BUFFERS = 'key = { size = 4, role = "secret", shares = 3 }\nout = { size = 4, role = "output" }'
CODE = """uint32_t kept;
void f(const volatile uint32_t *key, uint32_t *out) {
    for (volatile int i = 0; i < 3; i++) {
        kept = key[i] * 5;
        __asm__ volatile("" ::: "memory");
    }
    *out = kept;
}"""


def words(rows):
    return np.ascontiguousarray(rows).view("<u4")


@pytest.mark.parametrize("engine", ["lockstep", "unicorn"])
def test_probes_read_registers_and_memory_after_their_instruction(firmware, engine):
    target = firmware("ldr r2, [r0]\nadds r2, #1\nstr r2, [r1]\nbx lr", BUFFERS)
    probes = {"loaded": "r2@f", "added": "R2 @ f + 2", "second": "[r0+5]:2@f", "out": "[r1]@f+4"}
    made = leaklab.trace(target, traces=20, probes=probes, engine=engine)
    shares = words(made.shares["key"])
    assert (np.bitwise_xor.reduce(shares, axis=1) == words(made.inputs["key"])[:, 0]).all()
    assert len(np.unique(shares)) == 60
    assert (words(made.probes["loaded"]) == shares[:, :1]).all()
    assert (words(made.probes["added"]) == shares[:, :1] + 1).all()
    assert (made.probes["second"] == made.shares["key"][:, 5:7]).all()
    assert (made.probes["out"] == made.outputs["out"]).all()


def test_a_line_in_a_loop_is_read_each_time_and_the_file_keeps_it(firmware, invoke, tmp_path):
    target = firmware(CODE, BUFFERS)
    probe = f"product=kept@{target.stem}.c:5"
    assert not invoke("trace", target, "--traces", 9, "--probe", probe, "--out", "t.h5").returncode
    with h5py.File(tmp_path / "t.h5") as file:
        shares, readings = words(file["shares/key"][:]), words(file["probes/product"][:])
    assert all(column in readings.T.tolist() for column in (5 * shares).T.tolist())


def test_labels_see_shares_and_probes_on_a_target_as_in_its_file(firmware, tmp_path):
    target, probes = firmware("ldrb r2, [r0, #4]\nbx lr", BUFFERS), {"x": "r2@f"}
    leaklab.trace(target, traces=3000, out=tmp_path / "t.h5", probes=probes, model="value")

    def by(name, column):
        return lambda buffers: buffers[name][:, column]

    options = {"traces": 3000, "model": "value"}
    for name, column in (("shares/key", 4), ("probes/x", 0)):
        assert leaklab.snr(target, labels=by(name, column), probes=probes, **options).snr[0] > 1e6
        assert leaklab.snr(tmp_path / "t.h5", labels=by(name, column)).snr[0] > 1e6
    assert leaklab.snr(target, labels=by("key", 0), **options).snr[0] < 0.2


@pytest.mark.parametrize(
    ("probe", "cause"),
    [
        ("r2", "WHAT@WHERE"),
        ("nothing@f", "no such symbol"),
        ("r2@f+1", "no instruction that ran"),
        ("r2@other.c:3", "no instruction comes from"),
        ("[r0]:0x100000@f", "from 1 to"),
    ],
)
def test_a_wrong_probe_names_its_cause(firmware, probe, cause):
    with pytest.raises(leaklab.LeaklabError, match=cause):
        leaklab.trace(firmware("ldr r2, [r0]\nbx lr", BUFFERS), traces=2, probes={"x": probe})

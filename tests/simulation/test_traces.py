"""Recorded traces and their files."""

import json

import h5py
import numpy as np
import pytest
import trsfile

import leaklab

UNEVEN = "ldrb r2, [r0]; str r2, [r1]; and r2, #3; 1: subs r2, #1; bpl 1b; bx lr"


def test_a_trace_depends_only_on_the_seed_and_its_number(firmware):
    manifest = firmware("ldm r0, {r2, r3}; bx lr")
    many = leaklab.trace(manifest, traces=300, noise=1, seed=5, threads=2)
    for engine in ("lockstep", "unicorn"):
        one = leaklab.trace(manifest, traces=1, first=217, noise=1, seed=5, engine=engine)
        assert np.array_equal(one.samples[0], many.samples[217])
    assert not np.array_equal(
        leaklab.trace(manifest, traces=300, noise=1, seed=6).samples, many.samples
    )


def test_every_format_holds_the_same_traces(firmware, cli, tmp_path):
    manifest = firmware(UNEVEN)
    expected = leaklab.trace(manifest, traces=50, noise=1)
    assert expected.lengths.tolist() == (6 + 2 * (expected.inputs["key"][:, 0] & 3)).tolist()
    for suffix in ("npy", "h5", "trs"):
        done = cli("trace", manifest, "--traces", 50, "--noise", 1, "--out", f"traces.{suffix}")
        assert "from 6 to 12 samples; shorter ones end in NaN" in done.stdout
    assert np.array_equal(np.load(tmp_path / "traces.npy"), expected.samples, equal_nan=True)
    with h5py.File(tmp_path / "traces.h5") as file:
        assert np.array_equal(file["traces"], expected.samples, equal_nan=True)
        assert np.array_equal(file["lengths"], expected.lengths)
        assert np.array_equal(file["inputs/key"], expected.inputs["key"])
        assert np.array_equal(file["outputs/out"][:, 0], expected.inputs["key"][:, 0])
        assert file["sources"][0]["function"] == b"f"
        assert file.attrs["format_version"] == 1 and not file.attrs["aligned"]
        assert json.loads(file.attrs["provenance"])["noise"] == 1
    with trsfile.open(str(tmp_path / "traces.trs")) as file:
        assert np.array_equal([trace.samples for trace in file], expected.samples, equal_nan=True)
        assert bytes(file[7].parameters["key"].value) == expected.inputs["key"][7].tobytes()


def test_traces_too_large_for_memory_or_disk_are_refused_early(firmware, tmp_path):
    manifest = firmware("ldr r2, =50000; 1: subs r2, #1; bne 1b; bx lr")
    with pytest.raises(leaklab.LeaklabError, match="MiB of memory"):
        leaklab.trace(manifest, traces=60_000_000)
    with pytest.raises(leaklab.LeaklabError, match="too little disk"):
        leaklab.trace(manifest, traces=60_000_000, out=tmp_path / "traces.npy")


def test_the_commands_print_the_documented_json(firmware, cli):
    manifest = firmware("ldr r0, [r0]; str r0, [r1]; bx lr")
    key = "0x01020304 " + "00" * 12
    done = json.loads(cli("exec", manifest, "--input", f"key={key}", "--json").stdout)
    assert done["buffers"]["out"] == "01020304" + "00" * 12
    assert (done["return"], done["instructions"], done["cycles"]) == (0x04030201, 3, 6)
    done = json.loads(cli("tvla", manifest, "--traces", 500, "--json").stdout)
    assert (done["format_version"], done["verdict"], done["traces"], done["samples"]) == (
        1,
        "leak",
        500,
        3,
    )
    assert done["max_t"] > done["threshold"] > 4.5
    assert done["findings"][0].keys() >= {
        "kind",
        "components",
        "address",
        "function",
        "file",
        "line",
        "t",
    }
    assert "mlkem768/masked:decaps" in cli("targets").stdout
    assert cli("build", manifest).stdout.strip() == str(leaklab.build(manifest).elf)


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        # Cortex-M0, M0+, M3 and M4, less the closing `bx lr`.
        ("adds r2, #1; muls r2, r3", (2, 2, 2, 2)),
        ("ldr r2, [r0]; ldr r3, [r0, #4]", (4, 4, 3, 3)),
        ("push {r4-r7}; pop {r4-r7}", (10, 10, 10, 10)),
        ("cmp r0, r0; bne 1f; beq 1f; nop; 1:", (5, 4, 5, 5)),
        ("movs r3, #0; udiv r2, r0, r3", (None, None, 3, 3)),
        ("mvn r2, #0; movs r3, #1; udiv r2, r2, r3", (None, None, 14, 14)),
        ("movs r2, #9; umull r2, r3, r2, r2", (None, None, 4, 2)),
        ("umull r2, r3, r0, r1; umlal r2, r3, r0, r1", (None, None, 5 + 7, 2)),
    ],
)
def test_cycle_estimates_follow_the_timing_tables(firmware, code, cycles):
    for core, expected, last in zip(("m0", "m0+", "m3", "m4"), cycles, (3, 2, 3, 3), strict=True):
        if expected:
            assert leaklab.exec(firmware(code + "; bx lr"), core=core).cycles == expected + last

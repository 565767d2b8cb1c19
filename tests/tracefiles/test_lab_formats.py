"""CSV, bare numbers and oscilloscopes' waveforms, written here from their layouts."""

import struct

import numpy as np
import pandas as pd
import pytest

import leaklab
from leaklab._tracefiles.reader import open_traces

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(-100, 100, (12, 5)).astype(np.int16)
VOLTS = CODES / 4 + 1
TEXTS = RANDOM.integers(0, 256, (12, 2), np.uint8)
HEX = [row.tobytes().hex() for row in TEXTS]
FRAME = pd.DataFrame(VOLTS).add_prefix("s").assign(Plaintext=HEX)
CSV = FRAME.to_csv(index=False)


def whole(path, **options):
    with open_traces(path, **options) as file:
        (block,) = file.blocks(dtype=float, padding=np.nan)
    return block.samples, {name: rows.tolist() for name, rows in block.buffers.items()}


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        FRAME.iloc[:, ::-1].to_csv(index=False),
        "\ufeffBoard A, run two\n\n" + CSV.replace("\n", ",,\r\n,,\r\n"),
        "sep=;\n" + FRAME.to_csv(sep=";", decimal=",", index=False),
        FRAME.to_csv(decimal=",", index=False),
        FRAME.to_csv(sep="\t", float_format="%.4e"),
        pd.DataFrame(VOLTS).assign(pt=[f"0x{text.upper()}" for text in HEX]).to_csv(),
        FRAME.drop(columns="Plaintext").assign(pt_0=TEXTS[:, 0], pt_1=TEXTS[:, 1]).to_csv(),
    ],
    ids=[
        "plain",
        "reordered",
        "title",
        "semicolons",
        "quoted commas",
        "tabs",
        "numbered",
        "a column a byte",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    samples, fields = whole(tmp_path / "t.csv")
    assert np.array_equal(samples, VOLTS) and fields == {"plaintext": TEXTS.tolist()}


def test_csv_without_a_heading_or_by_columns(tmp_path):
    np.savetxt(tmp_path / "bare.csv", VOLTS)
    columns = pd.DataFrame(VOLTS.T).add_prefix("CH").rename_axis("Time (s)")
    (tmp_path / "scope.csv").write_text("Model,X\nRecord Length,5\n\n" + columns.to_csv())
    for name in ("bare.csv", "scope.csv"):
        assert np.array_equal(whole(tmp_path / name)[0], VOLTS)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CSV + "1,2,3\n", "t.csv:14: it has 3 cells, and the table 6"),
        (CSV + "1,2,x,4,5,0000\n", "t.csv:14: 'x' is not a number"),
        (CSV + "1,2,3,4,5,00\n", "t.csv:14: plaintext: it is not 2 bytes"),
        (CSV + '1,2,"3,5",4,5,0000\n', "t.csv:14: numbers have both points and commas"),
        (CSV.replace("s1", "s0"), "names 's0' twice"),
        ("1.125;900\n800;700\n", "'1.125' may be a fraction or thousands"),
        ("", "no rows of numbers"),
    ],
    ids=range(7),
)
def test_a_bad_row_of_csv_is_named(tmp_path, text, said):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(leaklab.LeaklabError, match=said):
        whole(tmp_path / "t.csv")


def test_bare_numbers_with_fields_beside_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CODES.astype(">i2").tofile("t.bin")
    TEXTS.tofile("texts.bin")
    (tmp_path / "texts.txt").write_text("# sent\n" + "\r\n".join(HEX))
    samples, fields = whole("t.bin:12x5xint16be", fields={"a": "texts.bin", "b": "texts.txt"})
    assert np.array_equal(samples, CODES) and fields["a"] == fields["b"] == TEXTS.tolist()
    for name, said in [
        ("t.bin", "as in t.bin:5000xint16"),
        ("t.bin:7xint16", "8 such traces and 8 bytes more"),
        ("t.bin:10x5xint16", "are 12 such traces"),
    ]:
        with pytest.raises(leaklab.LeaklabError, match=said):
            whole(name)
    (tmp_path / "class.txt").write_text("0\n1\n" * 6)
    leaklab.tvla("t.bin:5xint16be", fields={"class": "class.txt"}, out="e")
    assert leaklab.replay("e").exact


def lecroy(codes, order="<"):
    head, times = bytearray(346), bytes(16 * len(codes))
    head[:8] = b"WAVEDESC"
    struct.pack_into(f"{order}hh4i", head, 32, 1, order == "<", len(head), 0, 0, len(times))
    struct.pack_into(f"{order}i", head, 116, codes.size)
    struct.pack_into(f"{order}i", head, 144, len(codes))
    struct.pack_into(f"{order}2f", head, 156, 0.25, -1)
    return b"#9000000000" + head + times + codes.astype(f"{order}i2").tobytes()


def tektronix(codes):
    """Version 3, with 16 samples around each frame, and a last frame that is their average."""
    frames = np.pad(codes, ((0, 1), (16, 16))).astype("<i2")
    head, end = bytearray(838 + 54 * len(codes)), 32 + 2 * codes.shape[1]
    struct.pack_into("<H8s", head, 0, 0x0F0F, b":WFM#003")
    for offset, value in {16: len(head), 72: len(codes), 118: 1, 122: 2, 154: 1}.items():
        struct.pack_into("<I", head, offset, value)
    struct.pack_into("<2d", head, 168, 0.25, 1)
    struct.pack_into("<4I", head, 818, 0, 32, end, end + 32)
    return head + frames.tobytes()


def isf(codes):
    settings = b":WFMPRE:BYT_NR 2;BN_FMT RI;BYT_OR MSB;YMULT 2.5E-1;YOFF 4.0;YZERO 2.0;"
    return settings + b":CURVE #210" + codes.astype(">i2").tobytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.trc", lecroy(CODES)), ("b.trc", lecroy(CODES, ">")), ("c.wfm", tektronix(CODES))],
    ids=["little-endian", "big-endian", "FastFrame"],
)
def test_each_segment_is_a_trace(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert np.array_equal(whole(tmp_path / name)[0], VOLTS)
    for damaged in (content[:-100], content[:60], b""):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(leaklab.LeaklabError, match=f"{name} is truncated"):
            whole(tmp_path / name)


@pytest.mark.parametrize(("suffix", "write"), [("trc", lecroy), ("isf", isf)])
def test_a_folder_is_read_by_number_and_by_channel(tmp_path, suffix, write):
    (folder := tmp_path / "scope").mkdir()
    for number, row in enumerate(CODES):
        (folder / f"C2run{number}.{suffix}").write_bytes(write(row[None]))
    assert np.array_equal(whole(folder)[0], VOLTS)
    (folder / f"C1run0.{suffix}").write_bytes(write(CODES[:1]))
    with pytest.raises(leaklab.LeaklabError, match="several sets"):
        whole(folder)
    (tmp_path / "class.txt").write_text("0\n1\n" * 6)
    leaklab.tvla(f"{folder}:C2*", fields={"class": f"{tmp_path}/class.txt"}, out=tmp_path / "e")
    assert leaklab.replay(tmp_path / "e").exact
    (folder / f"C2run4.{suffix}").unlink()
    with open_traces(f"{folder}:C2*") as file:
        assert f"gap before C2run5.{suffix}" in file.notes[-1]


def test_a_file_of_unknown_kind_gets_the_list(invoke, tmp_path):
    (tmp_path / "capture.sal").write_bytes(RANDOM.bytes(99))
    assert ".mat, .csv" in invoke("attack", "cpa", "capture.sal", status=2).stderr

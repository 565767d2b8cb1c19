"""The timing game against the paper's figures and brute force, and users' files of timings."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest

import leaklab
from leaklab._timing.bucketing import game
from leaklab._timing.bucketing.boundaries import Times, best_buckets

REFERENCES = [1024, 1536, 2048, 2560, 3072]
TIMINGS = """modulus_bits,variant,cycles
2048,constant-time,1000000
2077,blinded,700000
2077,blinded,700000
2077,blinded,900500.5
2200,blinded,800000
2200,blinded,1200000
"""


def sizes(**question):
    return [option.modulus_bits for option in leaklab.bucketing(**question).options]


@pytest.mark.parametrize(
    ("primes", "as_published", "expected"),
    [
        ("wiener", True, [1478, 2087, 2683, 3323, 3898]),
        ("wiener", False, [1465, 2087, 2683, 3298, 3892]),
        ("safe", True, [1054, 1566, 2078, 2590, 3102]),
        ("safe", False, [1053, 1565, 2077, 2589, 3101]),
    ],
)
def test_figures_2b_and_5b(primes, as_published, expected):
    question = {"primes": primes, "as_published": as_published, "buckets": 2}
    assert [sizes(reference_bits=bits, **question) for bits in REFERENCES] == [
        list(pair) for pair in zip(REFERENCES, expected, strict=True)
    ]


def test_figure_6b(invoke):
    assert sizes(as_published=True) == [2048, 2078, 2109, 2139, 2170, 2201]
    options = json.loads(invoke("bucketing", "--json").stdout)["options"]
    assert [option["modulus_bits"] for option in options] == [2048, 2077, 2108, 2138, 2169, 2200]
    assert all(each["security_bits"] >= options[0]["security_bits"] for each in options)


@pytest.mark.parametrize("buckets", [2, 3, 6])
def test_no_split_of_the_lifetime_beats_the_best_response(buckets):
    most = 10_000
    gains = [(buckets - 1) * math.log2(n + 1) + 2 * math.log2(1 - n / most) for n in range(most)]
    assert game.Response(buckets, most).advantage_bits == pytest.approx(max(gains), abs=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_the_dynamic_program_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    runs = random.integers(1, 14, random.integers(1, 40)) ** random.integers(1, 3)

    def mean(bounds):
        return np.array(bounds)[np.searchsorted(bounds, runs)].mean()

    *lower, top = np.unique(runs)
    for count, found in enumerate(best_buckets(Times.of(runs), 5), 1):
        choices = itertools.combinations(lower, min(count - 1, len(lower)))
        assert found.mean == pytest.approx(min(mean([*choice, top]) for choice in choices))
        assert found.mean == pytest.approx(mean(found.bounds)) and len(found.bounds) <= count


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--rate 0", "--rate must be positive"),
        ("--days -1", "--days must be positive"),
        ("--days nan", "--days cannot be nan"),
        ("--primes wiener --reference-bits 8192", "Wiener's table runs from"),
        ("--primes wiener --reference-bits 4096", "no size up to its last"),
        ("--reference-bits 100", "must be from 512"),
        ("--buckets 0", "--buckets must be"),
        ("--reference-bits 4096 --measure 8", "the firmware takes up to"),
        ("--timings absent.csv", "cannot read the timing file"),
    ],
)
def test_bad_questions(invoke, flags, said):
    assert said in invoke("bucketing", *flags.split(), status=2).stderr


@pytest.fixture
def solve(tmp_path):
    def run(text):
        (tmp_path / "times.csv").write_bytes(text.encode())
        return leaklab.bucketing(timings=tmp_path / "times.csv")

    return run


def test_the_equilibrium_over_a_users_timings(solve):
    found = solve(TIMINGS)
    assert (found.best.buckets, found.best.bounds) == (2, [700_000, 900_500.5])
    assert found.best.cost == pytest.approx(2_300_500.5 / 3)
    assert [option.interpolated for option in found.options] == [0, 0, 1, 1, 1, 0]
    assert solve(TIMINGS.replace("1000000", "1000")).best.buckets == 1
    assert solve(TIMINGS.replace("2200", "2150")).best is None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TIMINGS.replace("\n", "\r\n"),
        TIMINGS.upper().replace("\n", ",,\n,,,,\n"),
        "Board A; 2 runs\n\n" + TIMINGS,
        "sep=;\n" + TIMINGS.replace(",", ";").replace(".", ","),
        TIMINGS.replace(",", "\t").replace("modulus_bits", " Modulus bits "),
        TIMINGS.replace("1000000", '"1,000,000"')
        .replace("1200000", "1.2E+06")
        .replace("800000", '"800,000"'),
    ],
)
def test_timings_as_spreadsheets_save_them(solve, text):
    assert solve(text).to_json() == solve(TIMINGS).to_json()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "holds no timings"),
        ("bits,time\n1,2", ":1: the heading must name"),
        (TIMINGS + "2077,blinded,1,000", ":8: it has more cells"),
        (TIMINGS + "2077,blinded,-4", ":8: `time` must be a positive number"),
        (TIMINGS + "2077,masked,4", ":8: the variant must be"),
        (TIMINGS.replace(",", ";") + "2077;blinded;1.200", "fraction or thousands"),
        (TIMINGS + '2077,blinded,"1,25"\n2077,blinded,"1,125"', ":9: '1,125' may be a fraction"),
        (TIMINGS + '2077,blinded,"1,125"', ":8: '1,125' may be a fraction"),
        (TIMINGS + '2077,blinded,"1,25"\n2077,blinded,1.125', ":9: '1.125' may be a fraction"),
    ],
)
def test_malformed_timings(solve, text, said):
    with pytest.raises(leaklab.LeaklabError, match=said):
        solve(text)


def test_measured_costs():
    found = leaklab.bucketing(reference_bits=512, buckets=2, measure=8)
    assert found.options[0].cost == leaklab.exec("elgamal/constant-time:decrypt").cycles
    assert found.best == found.options[1] and len(found.best.bounds) == 2


def test_a_small_run_writes_all_seven_figures(tmp_path):
    leaklab.run("timing", quick=True, out=tmp_path, cores=1)
    assert all((tmp_path / "figures" / f"figure-{n}.svg").is_file() for n in range(2, 9))
    table = pd.read_csv(tmp_path / "tables" / "figure-6.csv")
    assert table["modulus bits"].tolist() == sizes(reference_bits=512)
    assert table.interpolated.tolist() == [False] + [True] * 5

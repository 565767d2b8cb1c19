"""Studies, shards, reruns, interruptions and plain Snakemake."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from conftest import ROOT
from workflow_runs import NO_SCHEMES, SMALL, finished_rules, summary_of

import leaklab
from leaklab._assessment.controls import assess
from leaklab._assessment.plan import Plan
from leaklab._assessment.simulated import write_shard
from leaklab._flows.settings import HOME, workflows
from leaklab._simulation.setup import Setup
from leaklab._studies.sharding import Job

REJECTING = """
    ldr r2, [r0]
1:  ldrb r3, [r1]; adds r1, #1; eors r2, r3; lsrs r3, #1; bcs 1b
    bx lr
"""
BUFFERS = 'key = { size = 4, role = "secret" }\ncoins = { size = 64, role = "random" }'


@pytest.fixture
def sharded(firmware, tmp_path):
    def write(plan, count, **options):
        setup = Setup.of(firmware(REJECTING, BUFFERS, '["key", "coins"]'), options)
        paths = [tmp_path / f"{index}.zip" for index in range(count)]
        for index, path in enumerate(paths):
            write_shard(setup, plan, index, count, path)
        return setup, paths

    return write


@pytest.mark.parametrize(
    ("plan", "count", "noise"),
    [(Plan(1001), 7, 0), (Plan(900, order=3, separate=True), 3, 1.5), (Plan(6), 8, 0)],
)
def test_shards_merge_to_the_single_machine_answer(sharded, plan, count, noise):
    setup, paths = sharded(plan, count, noise=noise)
    whole, merged = assess(setup, plan), assess(setup, replace(plan, shards=paths))
    assert np.array_equal(whole.t_by_order, merged.t_by_order)
    assert whole.to_json() | {"history": 0} == merged.to_json() | {"history": 0}
    assert whole.history[-1] == merged.history[-1]


@pytest.mark.parametrize(("variant", "verdict"), [("plain", "leak"), ("masked", "clean")])
def test_a_step_gives_the_same_from_its_shards(tmp_path, variant, verdict):
    target, options = f"aes128/{variant}:first-round", {"traces": 1000, "threads": 1}
    parts = [tmp_path / f"{index}-of-3" for index in range(3)]
    for part in parts:
        assert Job(part, [], part.name).in_every_class(target, **options) is None
    whole, merged = (Job(tmp_path, p, None).in_every_class(target, **options) for p in ([], parts))
    assert merged.verdict == verdict and (len(merged.classes) > 1) == (verdict == "clean")
    assert np.array_equal(whole.t, merged.t)


def test_wrong_shards_are_refused(sharded):
    setup, paths = sharded(Plan(400), 2)
    for other, given, said in (
        (setup, paths[:1], "hold 200 traces instead of 400"),
        (setup, paths[::-1], "out of order"),
        (replace(setup, seed=1), paths, "another campaign"),
    ):
        with pytest.raises(leaklab.LeaklabError, match=said):
            assess(other, Plan(400, shards=given))
    paths[1].write_bytes(paths[1].read_bytes()[:-200] + bytes(200))
    with pytest.raises(leaklab.LeaklabError, match="cannot merge the shard"):
        assess(setup, Plan(400, shards=paths))


def test_the_documented_study(cli, tmp_path):
    text = (ROOT / "docs" / "workflows.md").read_text()
    study = re.search(r"^```yaml\n(.*?)^```", text, re.M | re.S)[1]
    (tmp_path / "Study.YML").write_bytes(("\ufeff" + study).replace("\n", "\r\n").encode())
    assert "traces for the key" in cli("run", "Study.YML", "--cores", 1).stdout
    out = tmp_path / "leaklab-out" / "Study"
    costs = pd.read_csv(out / "tables" / "cost.csv").set_index("build")
    assert costs.level["plain-clang-Os"] == "Os" and costs["whole call"].nunique() == 4
    verdicts = pd.read_csv(out / "tables" / "assessments.csv").set_index("build").verdict
    assert (verdicts["plain-clang"], verdicts["masked-clang"]) == ("leak", "clean")
    attacks = pd.read_csv(out / "tables" / "key-attacks.csv").set_index("build")
    assert attacks["keys recovered"]["plain-clang"] == 1
    ranking = pd.read_csv(out / "tables" / "ranking.csv")
    assert ranking.build.str.startswith("masked").tolist() == [True, True, False, False]
    assert ranking.gate.str[:4].tolist() == ["pass", "pass", "fail", "fail"]
    assert leaklab.replay(out / "experiments/attacks/cpa/plain-clang/value/noise-1").matches
    for name, inches in (("cpa-guessing-entropy", 3.33), ("t-value", 7)):
        content = (out / "print" / f"{name}.pdf").read_bytes()
        assert b"/MediaBox [ 0 0 %g " % (72 * inches) in content and b"/Type3" not in content
    drawn = pd.read_csv(out / "print" / "cpa-guessing-entropy.csv")
    assert drawn[drawn.series == "plain-clang"].y.iloc[-1] == 1
    assert r"\toprule" in (out / "print" / "ranking.tex").read_text()


def test_options_for_each_build_and_a_slow_engine(tmp_path):
    text = (ROOT / "docs" / "workflows.md").read_text()
    study = yaml.safe_load(re.findall(r"^```yaml\n(.*?)^```", text, re.M | re.S)[1])
    study["targets"] = {
        "plain": {"target": "aes128/plain:first-round", "core": "cortex-m0"},
        "two": {"target": study["targets"]["two"], "tvla": {"fixed-values": 2, "order": 2}},
    }
    sizes = {"traces_if_masked": 600, "masks_off_traces": 200, "shards": 2}
    study |= {"assessment": sizes, "sweep": {"keys": 0, "message_weights": []}}
    run = leaklab.run(
        config=SMALL | study | {"reference_traces": 64}, engine="unicorn", out=tmp_path, cores=1
    )
    assert pd.read_csv(tmp_path / "tables" / "cost.csv").core.tolist() == [
        "cortex-m0",
        "cortex-m33",
    ]
    tests = pd.read_csv(tmp_path / "tables" / "assessments.csv")
    assert tests.engine.tolist() == ["unicorn", "lockstep", "unicorn"]
    assert tests.order.tolist() == [1, 2, 2]
    assert any("ran 2 of the 3" in note and "128 in all" in note for note in run.notes)
    assert leaklab.replay(tmp_path / "experiments/tvla/two/transition/masks-on").matches


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("target: x", "no setting 'target'; did you mean 'targets'"),
        ("compilers: [icc]", "compilers.0"),
        ("noises: [-1]", "noises.0"),
        ("targets: {a: aes128/plian:encrypt}", "did you mean 'aes128/plain'"),
        ("compilers: [clang, clang -O1]", "up to 8 builds, not 10"),
        ("options: {tvla: {ordre: 2}}", "takes no option 'ordre'; did you mean 'order'"),
        ("targets: {a: {target: aes128/plain:encrypt, noise: 2}}", "a takes no option 'noise'"),
        ("- 1", "key: value"),
        ("# nothing yet", "is empty"),
        (
            "seed: 1\nnoises: [1]\nseed: 2",
            'study.yaml:3 is not valid YAML: found duplicate key "seed"',
        ),
        ("assessment: {traces: 1.5e0}", "assessment.traces"),
        ("assessment:\n  traces: 10,000", "'10,000' is not of type 'integer'"),
        ("quick: perhaps", "true or false"),
    ],
)
def test_a_bad_study_is_named(invoke, tmp_path, text, said):
    (tmp_path / "study.yaml").write_text(text)
    assert said in invoke("run", "study.yaml", status=2).stderr


def test_only_what_changed_runs_again(firmware, tmp_path):
    one, two = firmware("ldr r2, [r0]; bx lr"), firmware("ldr r3, [r0]; bx lr")
    study = SMALL | {"targets": {"one": str(one), "two": str(two)}}

    def rerun(**changes):
        leaklab.run(config=study | changes, out=tmp_path / "out", cores=1)
        return finished_rules(tmp_path / "out")

    assert rerun() == {"build": 2, "assess": 2, "sweep": 2, "report": 1}
    one.with_suffix(".S").touch()
    assert rerun() == {}
    assert rerun(noises=[1, 2]) == {"sweep": 2, "report": 1}
    source = two.with_suffix(".S")
    source.write_text(source.read_text().replace("r3", "r2"))
    assert rerun(noises=[1, 2]) == {"build": 1, "assess": 1, "sweep": 2, "report": 1}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    leaklab.run(config=SMALL, out=(out := tmp_path_factory.mktemp("whole")), cores=1)
    return summary_of(out)


def start(tmp_path, study=SMALL, **options):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    command = [sys.executable, "-m", "leaklab", "run", "study.yaml", "--out", "out", "--cores", "1"]
    return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(
    ("number", "everyone", "steps"),
    [(signal.SIGKILL, True, 1), (signal.SIGKILL, False, 2), (signal.SIGINT, False, 3)],
)
def test_a_killed_run_resumes_to_the_same_answer(tmp_path, undisturbed, number, everyone, steps):
    study = SMALL | {"assessment": SMALL["assessment"] | {"shards": 2}}
    with start(tmp_path, study) as running:
        assert any(line.startswith(f"{steps} of") for line in running.stderr)
        time.sleep(0.2)
        family = psutil.Process(running.pid).children(recursive=True)
        for process in [running, *family * everyone]:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)
    assert running.returncode and not (tmp_path / "out" / "report.html").exists()
    leaklab.run(config=study, out=tmp_path / "out", cores=1)
    assert finished_rules(tmp_path / "out")["report"] == 1
    assert not any(each.is_running() and each.status() != "zombie" for each in family)
    assert summary_of(tmp_path / "out") == undisturbed


def test_a_run_that_cannot_write_resumes_to_the_same_answer(tmp_path, undisturbed):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    with start(tmp_path, preexec_fn=limit) as running:
        said = running.stderr.read()
    assert running.returncode == 2 and "File too large" in said and "Traceback" not in said
    assert not list((tmp_path / "out").rglob(".leaklab-*"))
    leaklab.run(config=SMALL, out=tmp_path / "out", cores=1)
    assert summary_of(tmp_path / "out") == undisturbed


def test_plain_snakemake_gives_the_same_answer(tmp_path, undisturbed):
    (tmp_path / "study.json").write_text(json.dumps(SMALL))
    command = [sys.executable, "-m", "snakemake", "-s", HOME / "Snakefile", "-d", tmp_path]
    command += ["--cores", "1", "--configfile", tmp_path / "study.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert summary_of(tmp_path) == undisturbed


LINT_EACH = """
import sys
from snakemake.cli import main
for name, file in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        main(["-s", file, "-d", name, "--lint", "--config", f"workflow={name}", "quick=True"])
    except SystemExit as ending:
        print(name, ending.code)
"""


def test_snakemakes_lint_passes(tmp_path):
    """In one process, since starting takes far longer. The last file shows that it can fail."""
    (tmp_path / "Snakefile").write_text('rule unlogged:\n    output: "a"\n    shell: "touch a"\n')
    files = dict.fromkeys(workflows(), HOME / "Snakefile") | {"control": tmp_path / "Snakefile"}
    command = [sys.executable, "-c", LINT_EACH, *(word for pair in files.items() for word in pair)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    expected = [f"{name} {int(name == 'control')}" for name in files]
    assert done.stdout.splitlines() == expected, done.stderr
    assert "unlogged" in done.stderr


def test_the_paper_workflow(tmp_path):
    schemes = {"ML-KEM-768": {"variants": ["plain"]}, "AES-128": {"variants": ["plain", "masked"]}}
    config = {"reuse": ROOT / "results", "schemes": NO_SCHEMES | schemes}
    leaklab.run("paper", quick=True, config=config, out=tmp_path / "out", results=tmp_path, cores=1)
    overview = pd.read_csv(tmp_path / "paper" / "overview.csv")
    assert overview.leakage.tolist() == ["leak", "clean", "leak"]
    assert overview.within.tolist() == ["whole call", "whole call", "poly_tomsg"]
    attacks = pd.read_csv(ROOT / "results" / "attacks" / "summary.csv")
    known = attacks.query("model == 'transition' and noise == 1 and metric == 'median_traces'")
    best = known.groupby("target").value.min()[[f"aes128/{v}:encrypt" for v in ("plain", "masked")]]
    assert overview["traces needed"][:2].tolist() == best.tolist()
    figures = list(Path(tmp_path, "paper").glob("*.pdf"))
    assert len(figures) == 5
    for figure in figures:
        content = figure.read_bytes()
        assert b"/FontFile2" in content and b"/Type3" not in content
        assert b"/MediaBox [ 0 0 239.76 " in content
        assert len(pd.read_csv(figure.with_suffix(".csv")))
        assert json.loads(figure.with_suffix(".json").read_text())["sources"]
    latex = (tmp_path / "out" / "print" / "kyber" / "table-4-1.tex").read_text()
    assert r"poly\_tomsg &" in latex


def test_the_paper_runs_and_publishes_its_workflows(tmp_path):
    own = {"targets": ["aes128/plain:encrypt"], "engines": ["unicorn"], "models": ["value"]}
    config = {
        "workflows": ["crosscheck"],
        "settings": {"crosscheck": own},
        "schemes": NO_SCHEMES | {"AES-128": {"variants": ["plain"]}},
    }
    leaklab.run("paper", quick=True, config=config, out=tmp_path / "out", results=tmp_path, cores=1)
    matrix = pd.read_csv(tmp_path / "crosscheck" / "matrix.csv")
    assert matrix[["target", "samples_unicorn"]].values.tolist() == [[*own["targets"], "ok"]]
    made_by = json.loads((tmp_path / "crosscheck" / "provenance.json").read_text())["settings"]
    assert made_by["quick"] and made_by["engines"] == ["unicorn"]
    assert not list((tmp_path / "crosscheck").glob(".*"))

    # What the first run gathered is no result of a run that leaves that workflow out.
    config, later = config | {"workflows": []}, tmp_path / "later"
    leaklab.run("paper", quick=True, config=config, out=tmp_path / "out", results=later, cores=1)
    assert [folder.name for folder in later.iterdir()] == ["paper"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"settings": {"hardening": {"long_trace": 4096}}},
            "hardening has no setting 'long_trace'",
        ),
        ({"schemes": NO_SCHEMES}, "the overview needs a scheme"),
    ],
)
def test_the_paper_refuses_a_wrong_setting_before_any_work(tmp_path, config, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.run("paper", config=config, out=tmp_path, cores=1)
    assert not (tmp_path / "variants").exists() and not (tmp_path / "workflows").exists()

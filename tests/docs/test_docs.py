"""The tutorial runs as written, the CI templates are valid, and links lead somewhere."""

import doctest
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import ROOT, need
from typer.main import get_command

import leaklab
from leaklab._cli import app
from leaklab._support.schema import validate
from leaklab._target.catalogue import find_manifest
from leaklab._target.manifest import Manifest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_OR_THE_READERS = (
    r"^(run|attack (?!cpa aes|single))|firmware\.|\.cwp|\.csv|masked.*:decaps|--measure"
)


def test_the_tutorial(invoke, tmp_path):
    text = (ROOT / "docs" / "tutorial.md").read_text()
    commands = 0
    for name, language, body in re.findall(
        r"(?:^`(\S+)`\n\n)?^```(\w+)\n(.*?)^```", text, re.M | re.S
    ):
        if language != "console":
            (tmp_path / name).write_text(body)
        for command, shown in re.findall(r"^\$ leaklab (.*)\n((?:[^$].*\n)*)", body, re.M):
            said = invoke(*shlex.split(command), status=int("The gate fails." in shown)).stdout
            assert re.fullmatch(
                ".*".join(map(re.escape, re.split(r"\.\.\.\n", shown))), said, re.S
            ), said
            commands += 1
    assert commands == text.count("\n$ ") >= 5


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_commands(page, invoke):
    """All must parse. Those run, with few traces, that need no file of the reader's and little time."""
    commands = re.findall(r"^leaklab (.*?) *(?:#.*)?$", "".join(blocks(page, "sh")), re.M)
    assert commands
    for line in commands:
        verb, *arguments = shlex.split(re.sub(r"--traces \d+", "--traces 256", line))
        get_command(app).commands[verb].make_context(verb, arguments.copy())
        for target in re.findall(r"\S+/\S+:\S+", line):
            find_manifest(target)
        if not re.search(SLOW_OR_THE_READERS, line):
            invoke(verb, *arguments)


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "python.md"
    failed, tried = doctest.testfile(str(page), module_relative=False)
    assert tried > 5 and not failed
    assert all(
        f"`{name}" in page.read_text() or f".{name}`" in page.read_text()
        for name in leaklab.__all__
    )


def test_the_documented_manifest_and_model(firmware, tmp_path):
    first, *additions = blocks(ROOT / "docs" / "manifest.md", "toml")
    for addition in additions:
        validate(Manifest, tomllib.loads(first) | tomllib.loads(addition), tmp_path)
    (tmp_path / "model.toml").write_text(blocks(ROOT / "docs" / "models.md", "toml")[0])
    functions = {"numpy": np}
    for page in ("manifest.md", "models.md"):
        exec(blocks(ROOT / "docs" / page, "python")[0], functions)
    (tmp_path / "inputs.py").write_text(blocks(ROOT / "docs" / "manifest.md", "python")[0])
    buffers, extra = 'key = { size = 32, role = "secret" }', 'generator = "inputs.py:make"'
    target = firmware("ldr r2, [r0]; bx lr", buffers, '["key"]', extra)
    traces = leaklab.trace(target, traces=20, model=functions["low_byte"])
    assert traces.samples[:, 0].tolist() == np.bitwise_count(traces.inputs["key"][:, 0]).tolist()
    assert not (traces.inputs["key"][:, 0] % 8).any()
    assert leaklab.trace(target, traces=20, model=tmp_path / "model.toml").samples.std()


def blocks_of_yaml():
    return blocks(ROOT / "docs" / "gate.md", "yaml")


def test_actionlint_accepts_our_workflow_and_the_documented_one(tmp_path):
    (workflows := tmp_path / ".github" / "workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    (workflows / "ours.yml").write_text((ROOT / ".github" / "workflows" / "ci.yml").read_text())
    # As a local action, its inputs are checked too.
    (workflows / "documented.yml").write_text(
        blocks_of_yaml()[0].replace("OWNER/leaklab@main", "./")
    )
    subprocess.run([need("actionlint")], cwd=tmp_path, check=True)


def run_script(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path} | variables, check=False
    ).returncode


def test_the_action_fails_on_a_leak_and_takes_its_inputs_as_text(firmware, tmp_path):
    manifest = firmware("ldr r2, [r0]; bx lr").rename(tmp_path / "a $(touch ran) b.toml")
    (step,) = [
        s
        for s in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
        if s.get("id") == "check"
    ]
    variables = dict.fromkeys(step["env"], "") | {
        "LEAKLAB": "leaklab",
        "TARGETS": f"{manifest.name}\n\n",
        "ARGUMENTS": "--traces 500",
        "FOLDER": "reports",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    assert run_script(step["run"], tmp_path, **variables) == 1
    assert "the gate fails" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "reports" / "leaklab.sarif").is_file() and not (tmp_path / "ran").exists()


def test_the_gitlab_job_writes_the_report_that_it_names(firmware, tmp_path):
    firmware(
        "ldr r2, [r0]; bx lr", 'key = { size = 4, role = "secret", shares = 2 }', '["key"]'
    ).rename(tmp_path / "firmware.toml")
    (tmp_path / "leaks.toml").write_text("format_version = 1")
    job = yaml.safe_load(blocks_of_yaml()[1])["leakage"]
    assert run_script(job["script"][-1], tmp_path) == 0
    assert all((tmp_path / name).is_file() for name in job["artifacts"]["reports"].values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / name if name else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_reference_is_what_the_code_says():
    pages = runpy.run_path(str(ROOT / "docs" / "site" / "reference.py"))["pages"]()
    assert "--baseline FILE" in pages["commands.md"] and "leaklab.tvla(" in pages["functions.md"]
    for name, text in pages.items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make manual`"

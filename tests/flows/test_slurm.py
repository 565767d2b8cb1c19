"""The Slurm profile, on a real Slurm of one node that listens on loopback alone."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml
from conftest import missing
from workflow_runs import NO_SCHEMES, SMALL, summary_of

import leaklab
from leaklab._flows.settings import HOME

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [each.getsockname()[1] for each in (a, b)]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@pytest.fixture(scope="module")
def slurm():
    path = f"{os.environ['PATH']}:/usr/sbin"
    names = ("munged", "slurmctld", "slurmd", "sbatch")
    munged, *daemons, _ = (shutil.which(name, path=path) or missing(name) for name in names)
    with ExitStack() as stack:
        # A socket's path must be short.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        text = CONFIGURATION.format(home=home, host=host, user=user, ports=free_ports())
        (home / "slurm.conf").write_text(text)
        (home / "key").write_bytes(os.urandom(128))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", f"{home}/slurm.conf")

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
            return psutil.Process(process.pid)

        files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
        start(munged, "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists)
        running = [start(daemon, "-D") for daemon in daemons]
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle\n")
        listening = [c for each in running for c in each.net_connections() if c.status == "LISTEN"]
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"] * 2
        yield


def test_shards_on_slurm_give_the_single_machine_answer(slurm, tmp_path):
    study = SMALL | {"sweep": {"keys": 0, "message_weights": []}}
    sharded = study | {"assessment": study["assessment"] | {"shards": 2}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(sharded))
    leaklab.run(tmp_path / "study.yaml", out=tmp_path / "cluster", profile="slurm")
    jobs = ask("squeue", "--noheader", "--states=COMPLETED", "--format=%j").split()
    assert jobs.count("leaklab-shard") == 2 and "leaklab-report" in jobs
    leaklab.run(config=study, out=tmp_path / "alone", cores=1)
    assert summary_of(tmp_path / "cluster") == summary_of(tmp_path / "alone")


PROFILE = HOME / "profiles" / "slurm"


def status_of(job, **options):
    command = [PROFILE / "status.sh", str(job)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return done.stdout.strip(), done.stderr


def test_what_a_real_slurm_says_of_lost_jobs(slurm):
    def submitted(*options):
        return ask("sbatch", "--parsable", "--output=/dev/null", *options, "--wrap=true").strip()

    assert status_of(987654) == ("failed", "slurm: job 987654: Slurm no longer knows it\n")
    waiting = submitted("--begin=now+1hour")
    assert status_of(waiting)[0] == "running"
    ask(PROFILE / "cancel.sh", waiting)
    assert "CANCELLED" in status_of(waiting)[1]
    doomed = submitted(f"--dependency=afterok:{waiting}")
    wait_for(lambda: "DependencyNeverSatisfied" in status_of(doomed)[1])


@pytest.fixture
def pretend(tmp_path):
    """Stand-ins for Slurm's commands, which note their arguments. Gives an environment with them."""

    def write(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(
                f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/asked\n{script}'
            )
            (tmp_path / name).chmod(0o755)
        return os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return write


FORGOTTEN = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"


@pytest.mark.parametrize(
    ("squeue", "sacct", "status", "reason"),
    [
        ("echo 'CLUSTER: far'; echo 'COMPLETED (None)'", "", "success", ""),
        ("echo 'PENDING (Resources)'", "", "running", ""),
        ("echo 'PENDING (QOSMaxJobsPerUserLimit)'", "", "running", ""),
        ("echo 'PREEMPTED (None)'", "", "failed", "PREEMPTED"),
        ("echo 'PENDING (PartitionTimeLimit)'", "", "failed", "PartitionTimeLimit"),
        ("echo 'CLUSTER: far'", "", "failed", "no longer knows"),
        (FORGOTTEN, "exit 1", "failed", "no longer knows"),
        (FORGOTTEN, "echo OUT_OF_MEMORY", "failed", "OUT_OF_MEMORY"),
        (FORGOTTEN, "echo COMPLETED", "success", ""),
        ("echo 'Socket timed out' >&2; exit 1", "", "running", "timed out"),
    ],
)
def test_each_answer_of_a_cluster(pretend, tmp_path, squeue, sacct, status, reason):
    found, said = status_of("7;far", env=pretend(squeue=squeue, sacct=sacct, scancel=""))
    assert found == status and reason in said
    asked = (tmp_path / "asked").read_text().splitlines()
    assert all("--clusters=far" in line and line.endswith("7") for line in asked)
    assert ("scancel --clusters=far 7" in asked) == ("Limit" in reason)


def test_paper_submits_the_jobs_of_its_workflows(pretend, tmp_path, monkeypatch):
    refusal = "echo 'sbatch: error: Batch job submission failed: closed' >&2; exit 1"
    monkeypatch.setenv("PATH", pretend(sbatch=refusal, squeue="", scancel="")["PATH"])
    schemes = NO_SCHEMES | {"AES-128": {"variants": ["plain"]}}
    config = {"workflows": ["calibration"], "schemes": schemes}
    with pytest.raises(leaklab.LeaklabError, match="submission failed: closed"):
        leaklab.run("paper", quick=True, config=config, out=tmp_path / "out", profile="slurm")
    asked = (tmp_path / "asked").read_text()
    assert "leaklab-gather" not in asked and "/workflows/calibration/" in asked
    assert set(re.findall(r"--cpus-per-task=(\d+)", asked)) == {"1"}

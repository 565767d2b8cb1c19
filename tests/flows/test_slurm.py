"""The Slurm profile, on a real Slurm of one node that listens on loopback alone."""

import getpass
import os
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
from workflow_runs import SMALL, summary_of

import leaklab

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

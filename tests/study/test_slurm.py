"""A real one-node Slurm on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.commands import child_env
from tests.study.helpers import Trial, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ["slurmctld", "slurmd", "munged"])), reason="Slurm is not installed"),
    pytest.mark.skipif(os.geteuid() != 0, reason="slurmd needs root"),
]

CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
SlurmctldLogFile={folder}/ctld.log
SlurmdLogFile={folder}/d.log
NodeName={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def cluster():
    """The environment in which Slurm's commands reach it."""
    with contextlib.ExitStack() as stack:
        # pytest's folders are too long for a socket's name.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o400)
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(CONF.format(host=host, folder=folder, ports=[free_port(), free_port()]))
        env = child_env(SLURM_CONF=str(folder / "slurm.conf"))

        def start(*command):
            daemon = stack.enter_context(
                subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)

        files = {"key-file": "key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        start("munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items()))
        wait_for((folder / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in subprocess.run(["sinfo"], env=env, capture_output=True, text=True).stdout, 60)
        stack.callback(subprocess.run, ["scancel", "--user=root"], env=env)
        yield env


def test_a_study_with_a_requeue(tmp_path, cluster):
    def slurm(*command):
        return subprocess.run(command, env=cluster, capture_output=True, text=True, check=True).stdout

    trial = Trial(tmp_path, {100: "wait"}, seeds=[0, 1])
    trial.env = cluster
    assert "Invalid partition" in trial.run("--slurm", "partition=none", check=False).stderr
    flags = ["--slurm", "partition=main", "time=0:30:00", "cpus=1", "comment=it's $HOME"]
    assert "Submitted 2 run(s)" in trial.run(*flags).stdout
    wait_for((tmp_path / "waiting").exists)
    assert "Submitted 0 run(s); 2 were already" in trial.run(*flags).stdout
    assert "queued as Slurm job" in trial.run("--status").stdout

    # The signal that Slurm sends before the time limit.
    first = slurm("squeue", "--noheader", "--states=R", "--format=%i").strip()
    assert "it's $HOME" in slurm("scontrol", "show", "job", first)
    slurm("scancel", "--signal=USR2", first)
    time.sleep(1)
    (tmp_path / "waiting").unlink()
    wait_for(lambda: not slurm("squeue", "--noheader"), 240)

    assert [segment["from_step"] for segment in trial.record(1)["segments"]] == [0, 120]
    assert [trial.record(number)["saved_steps"] for number in (1, 2)] == [300, 300]
    assert "2 run(s) of 1 method(s)" in (tmp_path / "logs/s/report/report.md").read_text()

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
from tests.study.helpers import SmallStudy, wait_for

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
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1 GraceTime=100
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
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


@pytest.fixture
def slurm(cluster, monkeypatch):
    """Runs one of Slurm's commands. This process reaches the cluster too."""
    monkeypatch.setenv("SLURM_CONF", cluster["SLURM_CONF"])
    return lambda *command: subprocess.run(command, env=cluster, capture_output=True, text=True, check=True).stdout


def test_a_run_goes_on_after_preemption_and_not_after_scancel(tmp_path, slurm):
    study = SmallStudy({100: "wait", 200: "wait"})
    study.command("--slurm", "cpus=1")
    wait_for((tmp_path / "waiting").exists)
    job = slurm("squeue", "--noheader", "--format=%i").strip()
    slurm("sbatch", "--partition=urgent", "--output=/dev/null", "--wrap=sleep 600")
    wait_for(lambda: "PreemptTime=2" in slurm("scontrol", "show", "job", job), 30)
    time.sleep(1)
    (tmp_path / "waiting").unlink()
    wait_for(lambda: "RUNNING" in slurm("squeue", "--partition=urgent", "--format=%T"), 60)
    assert study.record()["saved_steps"] == 120 and job in slurm("squeue", "--format=%i")

    # As newer releases of Slurm do after five requeues.
    slurm("scontrol", "hold", job)
    assert f"scontrol release {job}" in study.command("--status")
    slurm("scontrol", "release", job)
    slurm("scancel", "--partition=urgent")
    wait_for((tmp_path / "waiting").exists)
    slurm("scancel", job)
    time.sleep(1)
    (tmp_path / "waiting").unlink()
    wait_for(lambda: not slurm("squeue", "--noheader"), 60)
    assert study.record()["saved_steps"] == 210 and "submit it again" in study.command("--status")


def test_a_study_with_a_requeue(tmp_path, slurm):
    study = SmallStudy({100: "wait"}, seeds=[0, 1])
    study.command("--slurm", "partition=none", ends_with="Invalid partition")
    flags = ["--slurm", "partition=main", "time=0:30:00", "cpus=1", "comment=it's $HOME"]
    assert "Submitted 2 run(s)" in study.command(*flags)
    wait_for((tmp_path / "waiting").exists)
    assert "Submitted 0 run(s); 2 were already" in study.command(*flags)
    assert "queued as Slurm job" in study.command("--status")

    # The signal that Slurm sends before the time limit.
    first = slurm("squeue", "--noheader", "--states=R", "--format=%i").strip()
    # srun's own variable, which Slurm 22.05 needs.
    assert b"SRUN_CPUS_PER_TASK=1\0" in Path(f"/proc/{study.trace()[-1]['pid']}/environ").read_bytes()
    assert "it's $HOME" in slurm("scontrol", "show", "job", first)
    slurm("scancel", "--signal=USR2", first)
    time.sleep(1)
    (tmp_path / "waiting").unlink()
    wait_for(lambda: not slurm("squeue", "--noheader"), 240)

    assert study.starts() == [0, 120]
    assert [study.record(number)["saved_steps"] for number in (1, 2)] == [300, 300]
    assert "2 run(s) of 1 method(s)" in (tmp_path / "logs/s/report/report.md").read_text()

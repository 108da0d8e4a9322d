"""Runs a job's ranks as processes that share one GPU, and that NCCL takes for separate hosts."""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import fabric
from fabric import Fabric
from nets import Net

# NCCL reads most variables once, so each job needs new processes. Forking them from one that has
# imported PyTorch saves seconds each time.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["workloads", "torch._dynamo"])


class JobError(Exception):
    """A job did not do what it had to."""


@dataclass(frozen=True)
class Job:
    name: str
    net: Net
    # A function of `workloads`, and its arguments after the rank.
    workload: str
    arguments: dict[str, Any] = field(default_factory=dict)
    ranks: int = 2


@dataclass(frozen=True)
class Launcher:
    logs: Path
    timeout: float

    def path(self, name: str) -> Path:
        return self.logs / re.sub(r"[^\w.-]+", "_", name)

    def folder(self, name: str) -> Path:
        folder = self.path(name)
        folder.mkdir(parents=True)
        return folder

    def run(
        self, job: Job, network: Fabric | None = None, watch: Callable[[], None] = lambda: None
    ) -> list[Any]:
        """Returns each rank's result. `watch` is called often meanwhile."""
        folder = self.folder(job.name)
        with ExitStack() as stack:
            ranks: list[BaseProcess] = []
            for index in range(job.ranks):
                host = network.hosts[index].pid if network else None
                rank = PROCESSES.Process(target=be_rank, args=(job, index, host, folder))
                rank.start()
                stack.callback(rank.join)
                stack.callback(rank.kill)
                ranks.append(rank)
            self._wait(ranks, folder, watch)
        for index in range(job.ranks):
            require_evidence(job.net, folder / f"rank{index}.log")
        return [
            json.loads((folder / f"rank{index}.json").read_text()) for index in range(job.ranks)
        ]

    def _wait(self, ranks: list[BaseProcess], folder: Path, watch: Callable[[], None]) -> None:
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline:
            codes = [rank.exitcode for rank in ranks]
            for index, code in enumerate(codes):
                if code:
                    log = folder / f"rank{index}.log"
                    raise JobError(f"rank {index} ended with {code}: {last_words(log)} ({log})")
            if None not in codes:
                return
            watch()
            time.sleep(0.02)
        raise JobError(f"not finished after {self.timeout:g} s ({folder})")


def be_rank(job: Job, index: int, host: int | None, folder: Path) -> None:
    import workloads

    with open(folder / f"rank{index}.log", "w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    if host is not None:
        fabric.enter(host)
    os.environ.update(job.net.variables, NCCL_HOSTID=f"host{index}")
    rank = workloads.Rank(index, job.ranks, folder)
    result = getattr(workloads, job.workload)(rank, **job.arguments)
    (folder / f"rank{index}.json").write_text(json.dumps(result))


def last_words(log: Path) -> str:
    """NCCL's first warning, or else the last line that is not one of its notes."""
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip()]
    warnings = [line for line in lines if "NCCL WARN" in line]
    return "".join(warnings[:1] or [line for line in lines if "NCCL INFO" not in line][-1:])


def require_evidence(net: Net, log: Path) -> None:
    if missing := net.missing_from(log.read_text(errors="replace")):
        raise JobError(f"another transport may have run: nothing in {log} matches {missing}")


@contextmanager
def shared_gpu() -> Iterator[bool]:
    """Starts a private CUDA MPS, if it is installed. Without it, ranks take turns on the GPU."""
    control = shutil.which("nvidia-cuda-mps-control")
    if control is None:
        yield False
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        subprocess.run([control, "-d"], check=True)
        try:
            yield True
        finally:
            subprocess.run([control], input=b"quit -t 5\n", check=False)

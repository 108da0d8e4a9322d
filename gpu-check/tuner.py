"""Checks that NCCL follows the tuner plugin's table, and keeps its own choice elsewhere."""

import json
import re
from dataclasses import replace
from pathlib import Path

import nets
from jobs import Job, JobError, Launcher
from results import Finding

RANKS = 2
UNTUNED_SIZE = 1 << 24
# For each table, its choice for an all-reduce of each size. No size has the same in both.
TABLES = {
    "first": {1 << 12: "Tree/Simple", 1 << 16: "Ring/LL", 1 << 20: "Tree/LL"},
    "second": {1 << 12: "Ring/LL", 1 << 16: "Tree/LL", 1 << 20: "Ring/Simple"},
}
SIZES = [*TABLES["first"], UNTUNED_SIZE]
# Rank 0 logs this for each call.
CHOICE = re.compile(r"AllReduce: (\d+) Bytes -> Algo (\w+) proto (\w+)")
LOADED = (
    r"TUNER/Plugin: Using spraynet",
    rf"TUNER/spraynet: for {RANKS} ranks on {RANKS} hosts the table has allreduce",
)


def write_table(file: Path, choices: dict[int, str]) -> None:
    ranges = [
        {"min_bytes": size, "max_bytes": size, "choices": [choice]}
        for size, choice in choices.items()
    ]
    tuning = {"collective": "allreduce", "ranks": RANKS, "hosts": RANKS, "ranges": ranges}
    file.write_text(json.dumps({"version": 1, "tunings": [tuning]}))


def logged_choices(launcher: Launcher, name: str, net: nets.Net) -> dict[int, str]:
    """Runs every collective at each size and checks its values. Returns what NCCL chose."""
    verbose = net.with_variables(NCCL_DEBUG_SUBSYS="INIT,NET,TUNING")
    job = Job(f"tuner/{name}", verbose, "check_collectives", {"sizes": SIZES}, RANKS)
    launcher.run(job)
    log = launcher.path(job.name) / "rank0.log"
    found = CHOICE.findall(log.read_text(errors="replace"))
    choices = {int(size): f"{algorithm}/{protocol}".lower() for size, algorithm, protocol in found}
    if missing := set(SIZES) - set(choices):
        raise JobError(f"{log} shows no choice for all-reduces of {sorted(missing)} bytes")
    return {size: choices[size] for size in SIZES}


def check(launcher: Launcher, net: nets.Net, library: Path) -> Finding:
    seen = {"no tuner": logged_choices(launcher, "no tuner", net)}
    tables = launcher.folder("tuner/tables")
    for name, choices in TABLES.items():
        table = tables / f"{name}.json"
        write_table(table, choices)
        tuned = net.with_variables(NCCL_TUNER_PLUGIN=str(library), SPRAYNET_TABLE=str(table))
        seen[name] = logged_choices(launcher, name, replace(tuned, evidence=net.evidence + LOADED))
        expected = seen["no tuner"] | {size: choice.lower() for size, choice in choices.items()}
        if seen[name] != expected:
            raise JobError(f"with the {name} table NCCL chose {seen[name]}, not {expected}")
    rows = [f"{name}: {', '.join(choices.values())}" for name, choices in seen.items()]
    return f"exact values; at {SIZES} bytes NCCL chose with {'; '.join(rows)}", seen

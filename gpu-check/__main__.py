"""Checks the plugin under real NCCL on one GPU, and times it beside NCCL's Socket transport.

Needs PyTorch with CUDA. The cases exact/ and "4 x" also need root, ip, tc and ethtool, and stay in
network namespaces of their own. Exit status: 0 all passed, 1 a case failed or a target was
missed, 2 bad usage.
"""

import argparse
import importlib.util
import os
import platform
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import correctness
import nets
import tuner
from jobs import Job, JobError, Launcher, shared_gpu
from results import Results
from speed import Race


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).absolute()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"`{text}` is no regular expression: {error}") from None


def assignments(text: str) -> dict[str, str]:
    words = [word.partition("=") for word in shlex.split(text)]
    if not words or not all(name and sign for name, sign, _ in words):
        raise argparse.ArgumentTypeError(
            f"`{text}` is not like 'SPRAYNET_CC=cubic SPRAYNET_LB=ecmp'"
        )
    return {name: value for name, _, value in words}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 gpu-check", description=__doc__)
    add = parser.add_argument
    add("library", type=existing_file, help="the plugin, built with the feature xdp")
    add("v6_library", type=existing_file, help="the same, but with only the v6 ABI")
    add("--nccl-tests", type=existing_file, metavar="FILE", help="all_reduce_perf, for Open MPI")
    add("--tuner", type=existing_file, metavar="FILE", help="the tuner plugin, to check it too")
    add("--out", type=Path, default=Path("results/gpu-check"), help="a new folder for all output")
    add("--only", type=pattern, default="", metavar="REGEX", help="the names of the cases to run")
    add("--runs", type=positive, default=7, help="communicators per timing (default: 7)")
    add("--timeout", type=positive, default=120, help="seconds per job (default: 120)")
    add(
        "--variant",
        type=assignments,
        action="append",
        default=[],
        metavar="'NAME=VALUE ...'",
        help="also time the plugin with these variables; may be repeated",
    )
    arguments = parser.parse_args()
    if importlib.util.find_spec("torch") is None:
        parser.error(f"{sys.executable} has no PyTorch; install it with `pip install torch`")
    try:
        arguments.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {arguments.out}: {error.strerror}; give --out a new folder")
    return arguments


def describe_machine(launcher: Launcher, has_mps: bool) -> dict[str, Any]:
    [versions] = launcher.run(Job("versions", nets.Net("none"), "versions", ranks=1))
    return {
        **versions,
        "mps": has_mps,
        "cores": len(os.sched_getaffinity(0)),
        "linux": platform.release(),
        "tcp": Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip(),
    }


def run_cases(arguments: argparse.Namespace, launcher: Launcher, results: Results) -> None:
    plugin = nets.spraynet(arguments.library)
    results.attempt("ddp", partial(correctness.check_training, launcher, arguments.library))
    if arguments.tuner:
        results.attempt("tuner", partial(tuner.check, launcher, plugin, arguments.tuner))
    for ranks in (2, 4) if arguments.nccl_tests else ():
        name = f"nccl-tests/{ranks} ranks"
        check = partial(correctness.check_nccl_tests, launcher, name, arguments.nccl_tests)
        results.attempt(name, partial(check, plugin, ranks))

    plugins = [plugin]
    for number, variables in enumerate(arguments.variant, start=1):
        variant = nets.spraynet(arguments.library, io=variables.get("SPRAYNET_IO", "udp"))
        plugins.append(replace(variant.with_variables(**variables), name=f"variant {number}"))
    race = Race(launcher, results, plugins, arguments.runs)
    race.loopback()
    race.slow_paths()
    race.fast_paths()
    correctness.exact(launcher, results, {11: arguments.library, 6: arguments.v6_library})


def main() -> int:
    arguments = parse_arguments()
    out = arguments.out.absolute()
    # The results are for the defaults of both transports, whatever the shell has set.
    for name in [name for name in os.environ if name.startswith(("NCCL_", "SPRAYNET_"))]:
        print(f"ignoring {name}={os.environ.pop(name)}", file=sys.stderr)
    launcher = Launcher(out / "logs", arguments.timeout)
    with nets.under_default_name(arguments.library), shared_gpu() as has_mps:
        if not has_mps:
            print("nvidia-cuda-mps-control is missing, so the times mean little", file=sys.stderr)
        try:
            machine = describe_machine(launcher, has_mps)
        except JobError as error:
            print(f"PyTorch cannot use a GPU: {error}", file=sys.stderr)
            return 1
        print(", ".join(f"{key} {value}" for key, value in machine.items()), flush=True)
        results = Results(out / "results.json", arguments.only, machine)
        run_cases(arguments, launcher, results)
    if not results.cases:
        print(f"no case has a name that matches `{arguments.only.pattern}`", file=sys.stderr)
        return 2
    print(f"{len(results.failures())} of {len(results.cases)} failed; see {out}")
    return 1 if results.failures() else 0


if __name__ == "__main__":
    sys.exit(main())

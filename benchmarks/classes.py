"""Measure what the suite itself takes for a class of 5 and of 50 on kind. It needs Linux."""

import io
import os
import re
import shutil
import sys
import time
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks import arena
from benchmarks.arena import Figure
from gpu_conformance import bundled
from tests.e2e.driver import Suite

_FOLDER = bundled.ROOT / "gpu-conformance-report" / "benchmark-classes"
_FEW, _MANY = 5, 50
_WATCHES = re.compile(
    r'^apiserver_longrunning_requests\{(?=.*scope="namespace")(?=.*"WATCH").* (\d+)$', re.M
)


@dataclass
class Use:
    """Of the suite's own process, from the class's arrival until its last user is removed."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    """The most, in the whole run."""
    watches: int
    """Of namespaces, by anyone, while the class is held."""


def measure(cluster, users):
    options = ["--cluster=kind", f"--cluster-name={cluster.name}", f"--users={users}"]
    with Suite(_FOLDER / str(users), *options, "--class-ramp=0", "-m", "rehearsal") as suite:
        process = Path(f"/proc/{suite.pid}")
        suite.await_output(f"A class of {users} arrives")
        began, before = time.monotonic(), _cpu_seconds(process)
        suite.await_output("users run their notebook")
        watches = sum(map(int, _WATCHES.findall(cluster.kube.text("/metrics"))))
        suite.await_output("Removing the hub")
        seconds, cpu_seconds, kib = time.monotonic() - began, _cpu_seconds(process) - before, 0
        while suite.poll() is None:
            with suppress(OSError, TypeError):  # It has just ended.
                kib = int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1])
            time.sleep(0.05)
        result = suite.result()
    if result.status or len(result.report["rehearsal"]["users_per_gpu"]) != users:
        sys.exit(f"the class of {users} did not pass: see {suite.folder}")
    return Use(seconds, cpu_seconds, kib * 1024 / 1e6, watches)


def _cpu_seconds(process):
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def main():
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir(parents=True)
    with arena.cluster(_FOLDER) as cluster, redirect_stdout(io.StringIO()):
        uses = {users: measure(cluster, users) for users in (_FEW, _MANY)}
    print(f"\nOne run each, on {os.cpu_count()} cores, with simulated GPUs")
    for users, use in uses.items():
        print(
            f"  {users} users: {use.seconds:.0f} s; the suite took {use.cpu_seconds:.1f} s "
            f"of CPU and {use.megabytes:.0f} MB; {use.watches} watches of namespaces were open"
        )
    few, many, growth = uses[_FEW], uses[_MANY], _MANY / _FEW
    return arena.conclude(
        [
            Figure("growth of the time", many.seconds / few.seconds, most=growth),
            Figure("growth of the CPU time", many.cpu_seconds / few.cpu_seconds, most=growth),
            Figure("growth of the memory", many.megabytes / few.megabytes, most=growth),
            Figure("growth of the watches", many.watches / few.watches, most=1.5),
            Figure("memory in MB", many.megabytes, most=300),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

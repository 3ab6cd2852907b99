"""Race the suite, jhub-client and a bare script on one kind cluster. The ratios come last."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks import arena, workload
from benchmarks.arena import Figure
from gpu_conformance import bundled
from tests.e2e import driver, standing

_FOLDER = bundled.ROOT / "gpu-conformance-report" / "benchmark"
_SCRIPTS = Path(__file__).with_name("contestants")
_ROUNDS = 3
# The hub waits for each pod's start and end with random pauses, so single laps differ by far more
# than the suite and the floor do. The median needs this many to be steady.
_PAIRED_ROUNDS = 21
US, FLOOR, JHUB = "gpu-conformance", "floor", "jhub-client"


@dataclass
class Lap:
    """From a program's start to its exit."""

    seconds: float
    gpu_seconds: float
    status: int
    output: str


class Track:
    """One hub. Every contestant reaches it through the same tunnel, with the same token."""

    def __init__(self, stack, cluster, name, values):
        self._hub = standing.StandingHub(stack, cluster, _FOLDER, values, name)
        self._stack = stack
        self._folder = _FOLDER / name
        self._folder.mkdir()
        self._name, self._url = name, self._hub.open_url()
        self._profiles = ",".join(each["slug"] for each in values["singleuser"]["profileList"])
        self._notebooks = workload.write(self._folder)

    def run(self, contestant, label):
        folder = self._folder / f"{contestant}-{label}"
        folder.mkdir()
        environment = {**os.environ, "JUPYTERHUB_API_TOKEN": standing.TOKEN}
        with (folder / "output").open("w") as output:
            began = last = time.monotonic()
            program = subprocess.Popen(
                self._command(contestant, folder),
                cwd=self._folder,
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            gpu_seconds = 0
            self._stack.callback(program.kill)
            try:
                while program.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        program.wait(0.2)
                    held, now = sum(p.gpus_held for p in self._hub.watch.pods()), time.monotonic()
                    gpu_seconds, last = gpu_seconds + held * (now - last), now
            finally:
                program.terminate()
                program.wait()
        kept = [folder / "output", *folder.glob("notebooks/*/*.ipynb"), *folder.glob("report.json")]
        lap = Lap(
            last - began, gpu_seconds, program.returncode, "".join(p.read_text() for p in kept)
        )
        print(
            f"{self._name} hub, {label}: {contestant} took {lap.seconds:.1f} s "
            f"and held {gpu_seconds:.0f} GPU-seconds",
            flush=True,
        )
        return lap

    def await_rest(self):
        driver.until(lambda: not any(pod.user for pod in self._hub.watch.pods()))

    def _command(self, contestant, folder):
        if contestant != US:
            script = _SCRIPTS / ("floor.py" if contestant == FLOOR else "jhub.py")
            return [sys.executable, script, self._url, self._profiles, *self._notebooks]
        return [
            *(Path(sys.executable).with_name("gpu-conformance"), "run", *self._hub.options),
            *(f"--hub-url={self._url}", "--all-variants", "-m", "notebooks"),
            f"--report-dir={folder}",
        ]


def race(cluster, contestants):
    """Each contestant's laps on the healthy hub, and on the broken one."""
    labels = [f"round-{number + 1}" for number in range(_ROUNDS)]
    with ThreadPoolExecutor(_ROUNDS) as workers, ExitStack() as stack:
        broken = Track(stack, cluster, "broken", workload.broken_hub())
        ill = {US: [broken.run(US, label) for label in labels]}
        # It only waits, so its rounds go on beside the rest.
        waiting = [workers.submit(broken.run, JHUB, each) for each in labels if JHUB in contestants]
        well = _on_the_healthy_hub(stack, cluster, contestants)
        ill |= {JHUB: [each.result() for each in waiting]} if waiting else {}
    signs = {US: json.dumps("node-selector-mismatch"), JHUB: "server creation timeout"}
    for contestant, laps in ill.items():
        if not all(lap.status == 1 and signs[contestant] in lap.output for lap in laps):
            sys.exit(f"{contestant} did not fail the broken hub as it should; see {_FOLDER}")
    return well, ill


def _on_the_healthy_hub(stack, cluster, contestants):
    """The suite and the floor run back to back in each round, and take turns to go first."""
    laps, track = defaultdict(list), Track(stack, cluster, "healthy", workload.healthy_hub())
    track.run(FLOOR, "warm-up")  # Or the first to run would read TensorFlow from the disk.
    for number in range(_PAIRED_ROUNDS):
        label = f"round-{number + 1}"
        order = [FLOOR, US] if number % 2 else [US, FLOOR]
        if JHUB in contestants and number < _ROUNDS:
            order.append(JHUB)
        for contestant in order:
            track.await_rest()
            laps[contestant].append(lap := track.run(contestant, label))
            if lap.status or (undone := workload.undone(lap.output)):
                sys.exit(f"{contestant} did not do the work: {lap.status or undone}; see {_FOLDER}")
    return laps


def main():
    parser = argparse.ArgumentParser("tox -e benchmark --", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out jhub-client, for tuning")
    contestants = [US, FLOOR] if parser.parse_args().quick else [US, FLOOR, JHUB]
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir(parents=True)
    with arena.cluster(_FOLDER) as cluster:
        if missing := driver.missing_chart(cluster):
            sys.exit(f"the benchmark needs the z2jh chart: {missing}")
        well, ill = race(cluster, contestants)

    def median(laps, contestant, field="seconds"):
        return statistics.median(getattr(lap, field) for lap in laps[contestant])

    print(f"\nMedians, on {os.cpu_count()} cores, with simulated GPUs")
    for name in contestants:
        held = median(well, name, "gpu_seconds")
        verdict = f"; broken hub {median(ill, name):.1f} s" if name in ill else ""
        print(f"  {name}: healthy hub {median(well, name):.1f} s, {held:.0f} GPU-seconds{verdict}")
    ratios = [us.seconds / floor.seconds for us, floor in zip(well[US], well[FLOOR], strict=True)]
    print(f"  each round's ratio to the floor: {', '.join(f'{ratio:.2f}' for ratio in ratios)}")
    figures = [Figure("healthy, times the floor", statistics.median(ratios), most=1.10)]
    if JHUB in contestants:
        held = median(well, US, "gpu_seconds") / median(well, JHUB, "gpu_seconds")
        figures += [
            Figure(
                "healthy, times faster than jhub-client", median(well, JHUB) / median(well, US), 4
            ),
            Figure("healthy, GPU-seconds over jhub-client's", held, most=0.999),
            Figure(
                "broken, times faster than jhub-client", median(ill, JHUB) / median(ill, US), 30
            ),
        ]
    return arena.conclude(figures)


if __name__ == "__main__":
    sys.exit(main())

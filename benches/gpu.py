#!/usr/bin/env python3
"""Prints layerwise's times on a GPU beside its own on two cores, PyTorch's and JAX's, as a Markdown table.

    pip install numpy torch optax "jax[cuda12]"
    python benches/gpu.py [JOB ...] [--rounds N] [--tiny]

The contestants take turns on the same rows, after a round that warms them up. Each cell has the median
time, the median of each round's ratio to layerwise on the GPU, and the last epoch's error.
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from gpu_rivals import Jax, Torch, perform
from peers import JOBS, Bench, heading, ms, ratio, show
from rivals import Array, Job

DEEP = [784, 1_000, 500, 250, 30]
GPU_JOBS = {
    "digits-128": ("pretrain", JOBS["digits-128"]),
    "wide": ("pretrain", JOBS["wide"]),
    "deep-256": ("pretrain", Job(DEEP, 40_960, 256, 2)),
    "deep-4096": ("pretrain", Job(DEEP, 40_960, 4_096, 4)),
    "local": ("local", Job([784], 20_480, 128, 2)),
    "local-encode": ("encode", Job([784], 20_480)),
}
COLUMNS = ["layerwise", "layerwise on two cores", "PyTorch, eager", "PyTorch, CUDA graphs", "JAX"]

Contestant = Callable[[], list[float]]


class GpuBench(Bench):
    def __init__(self, folder: Path, rounds: int, profile: str) -> None:
        command = [
            "cargo",
            "bench",
            "--quiet",
            "--profile",
            profile,
            "--features",
            "gpu",
            "--bench",
            "gpu",
            "--",
            "--serve",
        ]
        pipe = subprocess.PIPE
        self.worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parent)
        self.folder, self.usps, self.rounds, self.path = folder, None, rounds, folder
        assert self.worker.stdout
        self.adapter = self.worker.stdout.readline().strip()

    def report(self, name: str, verb: str, job: Job, precision: str) -> None:
        x = self.data(job)
        ours = [
            partial(self.ask, verb, job, precision),
            partial(self.ask, verb, job, "cpu") if precision == "f32" else None,
        ]
        theirs = [partial(timed, peer, verb, x, job) if peer else None for peer in rivals(precision)]
        entries: dict[str, Contestant] = {column: own for column, own in zip(COLUMNS, [*ours, *theirs]) if own}
        errors: dict[str, float] = {}

        def seconds(column: str) -> float:
            elapsed, errors[column] = entries[column]()
            return elapsed

        times = dict(zip(entries, self.race(*(partial(seconds, column) for column in entries))))

        def cell(column: str) -> str:
            error = "" if math.isnan(errors[column]) else f", error {errors[column]:.4g}"
            return f"{ms(times[column])} ms, {ratio(times[column], times['layerwise'])}{error}"

        show(name, precision, *(cell(column) if column in times else "" for column in COLUMNS))


def rivals(precision: str) -> list[Torch | Jax | None]:
    """PyTorch, the same with graphs, and JAX, or `None` for one that cannot run here."""
    eager = Torch(precision, graphs=False) if find_spec("torch") else None
    graphed = Torch(precision, graphs=True) if eager and eager.device == "cuda" else None
    return [eager, graphed, Jax(precision) if find_spec("jax") and find_spec("optax") else None]


def timed(peer: Torch | Jax, verb: str, x: Array, job: Job) -> list[float]:
    start = time.perf_counter()
    error = perform(peer, verb, x, job)
    return [time.perf_counter() - start, error]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(GPU_JOBS), help=f"any of {', '.join(GPU_JOBS)}; default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="64 rows in the dev profile, to check that all of it runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(GPU_JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    # JAX would otherwise take most of the card's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with tempfile.TemporaryDirectory() as folder:
        bench = GpuBench(Path(folder), arguments.rounds, "dev" if arguments.tiny else "bench")
        if not bench.adapter:
            parser.exit(1)
        eager, _, jax = (peer.device if peer else "nothing, since it is not installed" for peer in rivals("f32"))
        print(f"layerwise runs on {bench.adapter}, PyTorch on {eager}, and JAX on {jax}.")
        heading("job", "precision", *COLUMNS)
        for name in arguments.jobs:
            verb, job = GPU_JOBS[name]
            job = job._replace(rows=64, batch=32, epochs=2) if arguments.tiny else job
            for precision in ["f32"] if verb == "encode" else ["f32", "mixed"]:
                bench.report(name, verb, job, precision)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints layerwise's times beside its peers', as Markdown tables.

    pip install -r benches/requirements.txt
    python benches/peers.py [REPORT ...] [--usps FOLDER] [--rounds N] [--seed N]

The contestants take turns on the same data, after a warm-up, so nobody is charged for compiling and
a noisy machine slows all alike. A time is the median of the rounds, and a ratio is the median of
each round's ratio. `hide_avx512.c` says how to hold everyone to AVX2.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import rivals
from rivals import Array, Job

JOBS = {
    "table": Job([30, 16, 4], 20_000, 32, 5),
    "digits-32": Job([256, 64, 16, 6, 1], 7_291, 32, 10),
    "digits-128": Job([256, 64, 16, 6, 1], 7_291, 128, 20),
    "wide": Job([784, 500, 250, 30], 20_000, 256, 2),
}
EXTREMES = [
    Job([37, 19, 5], 50, 16, 200),
    Job([37, 19, 5], 2_000_000, 4_096, 1),
    Job([300, 101, 7], 2_000, 1, 1),
    Job([2_000, 1_500], 512, 16, 1),
    Job([2_000, 1_500], 4_096, 1_024, 1),
]
PEERS: dict[str, Callable[..., object]] = {
    "pretrain": rivals.jax_pretrain,
    "finetune": rivals.jax_finetune,
    "deep": rivals.jax_deep,
}
OPTIONS = (
    "swap, gaussian, masking, salt and pepper, tied, dropout, weight decay, weight elimination, validation, scaling, "
    "missing cells, f64, column-major, chunks, one thread"
).split(", ")

Timer = Callable[[], float]


def timer(work: Callable[[], object]) -> Timer:
    """Like the worker: the median of as many runs as fit in 50 ms."""

    def seconds() -> float:
        times: list[float] = []
        while sum(times) < 0.05:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return median(times)

    return seconds


def draw_job(rng: np.random.Generator, columns: tuple[int, int], batches: tuple[int, int]) -> Job:
    """Two layers, the first with 0.3 to 1.7 units a column, and enough epochs to be timed."""
    width, batch = (int(np.exp(rng.uniform(*np.log(limits)))) for limits in (columns, batches))
    units = int(width * rng.uniform(0.3, 1.7))
    widths, rows = [width, units, 2 + int(units * rng.uniform(0.05, 0.5))], 8_000 // batch * batch
    return Job(widths, rows, batch, int(np.clip(4e10 / operations("pretrain", Job(widths, rows)), 2, 10)))


def operations(verb: str, job: Job) -> int:
    """Two for each multiply-add of the products. Pre-training's encoding between layers is left out."""
    weights = [d * h for d, h in pairwise(job.widths)]
    products = {"pretrain": 5, "finetune": 3, "deep": 6, "encode": 1}[verb] * sum(weights)
    # No deltas go back through the first layer.
    return 2 * job.rows * job.epochs * (products - weights[0] * (verb in ("finetune", "deep")))


def describe(job: Job) -> str:
    return f"{'-'.join(map(str, job.widths))}, {job.rows:,} rows, batch {job.batch:,}"


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: object) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


def ms(times: list[float]) -> str:
    return f"{float(f'{1e3 * median(times):.3g}'):g}"


def ratio(above: list[float], below: list[float]) -> str:
    return f"{median(a / b for a, b in zip(above, below)):.2f}×"


class Bench:
    def __init__(self, folder: Path, usps: Path | None, rounds: int, seed: int) -> None:
        command = ["cargo", "bench", "--quiet", "--bench", "worker", "--", "--serve"]
        pipe = subprocess.PIPE
        unpatched = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        self.worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parent, env=unpatched)
        self.seed = seed
        self.folder, self.usps, self.rounds, self.path = folder, usps, rounds, folder

    def data(self, job: Job) -> Array:
        """USPS if it has the job's shape, or else dense rows near a 12-dimensional surface."""
        rng, shape = np.random.default_rng(0), (job.rows, job.widths[0])
        if self.usps and shape == (7_291, 256):
            x = np.loadtxt(self.usps / "zip.train.gz", dtype="f4")[:, 1:].copy()
        else:
            surface = rng.standard_normal((shape[0], 12), "f4") @ rng.standard_normal((12, shape[1]), "f4")
            x = np.tanh(0.4 * surface + 0.1 * rng.standard_normal(shape, "f4"))
        self.path = self.folder / f"{shape}.npy"
        np.save(self.path, x)
        return x

    def ask(self, verb: str, job: Job, option: str = "") -> list[float]:
        """The seconds that the crate takes on the latest data, and the error that it reaches."""
        assert self.worker.stdin and self.worker.stdout
        words = [verb, self.path, "-".join(map(str, job.widths)), job.batch, job.epochs, option]
        print(*words, sep="\t", file=self.worker.stdin, flush=True)
        return [float(word) for word in self.worker.stdout.readline().split()]

    def ours(self, verb: str, job: Job, option: str = "") -> Timer:
        return lambda: self.ask(verb, job, option)[0]

    def race(self, *timers: Timer, rest: float = 0.1) -> list[list[float]]:
        """Each timer's seconds by round. The `rest` lets a peer's spinning threads go to sleep."""
        times: list[list[float]] = [[] for _ in timers]
        for _ in range(self.rounds + 1):
            for results, seconds in zip(times, timers):
                time.sleep(rest)
                results.append(seconds())
        return [results[1:] for results in times]

    def share_of_peak(self, verb: str, job: Job, ours: list[float], peak: list[float]) -> str:
        """Against bare multiply-adds on every thread, in the best of the same rounds, which took `peak` seconds."""
        rate = self.ask("peak", job)[1] / min(peak)
        return f"{operations(verb, job) / median(ours) / rate:.0%} of {rate / 1e9:.0f} GFLOP/s"

    def train(self) -> None:
        heading("job", "layerwise, ms", "JAX, ms", "ratio", "share of peak", "error", "JAX's error")
        for name, job in JOBS.items():
            self.pretrain(name, job)

    def mixed(self) -> None:
        heading("job", "layerwise, ms", "JAX's better precision, ms", "ratio", "share of peak", "error", "JAX's error")
        self.pretrain("wide", JOBS["wide"], "mixed")

    def pretrain(self, name: str, job: Job, option: str = "") -> None:
        jax = partial(rivals.jax_pretrain, self.data(job), job)
        timers = [self.ours("pretrain", job, option), self.ours("peak", job), timer(jax)]
        ours, peak, *theirs = self.race(*timers, *([timer(partial(jax, "bfloat16"))] if option else []))
        errors = [f"{error:.4g}" for error in (self.ask("pretrain", job, option)[1], jax())]
        best = min(theirs, key=median)
        show(name, ms(ours), ms(best), ratio(best, ours), self.share_of_peak("pretrain", job, ours, peak), *errors)

    def frameworks(self) -> None:
        heading("job", "layerwise, ms", "PyTorch", "scikit-learn")
        for name, job in JOBS.items():
            x = self.data(job)
            peers = [timer(partial(peer, x, job)) for peer in (rivals.torch_pretrain, rivals.sklearn_pretrain)]
            ours, *theirs = self.race(self.ours("pretrain", job), *peers)
            show(name, ms(ours), *(ratio(times, ours) for times in theirs))

    def shapes(self) -> None:
        """Shapes drawn at random: a quarter of them small, and the rest with large batches."""
        rng = np.random.default_rng(self.seed)
        heading(f"seed {self.seed}: ms, ratio to JAX or ONNX Runtime, share of peak", *PEERS, "encode")
        for columns, batches in [((10, 100), (16, 256))] * 2 + [((100, 800), (200, 1_000))] * 6:
            job = draw_job(rng, columns, batches)
            x, cells = self.data(job), []
            cases = [(verb, job, partial(peer, x, job)) for verb, peer in PEERS.items()]
            cases += [("encode", job._replace(epochs=1), partial(rivals.onnx_model("encode", job.widths), x))]
            for verb, case, peer in cases:
                ours, peak, theirs = self.race(self.ours(verb, case), self.ours("peak", case), timer(peer), rest=0.06)
                cells.append(f"{ms(ours)}, {ratio(theirs, ours)}, {self.share_of_peak(verb, case, ours, peak)}")
            show(describe(job), *cells)

    def extremes(self) -> None:
        heading("job", "layerwise, ms", "JAX, ms", "ratio")
        for job in EXTREMES:
            ours, theirs = self.race(self.ours("pretrain", job), timer(partial(rivals.jax_pretrain, self.data(job), job)))
            show(describe(job), ms(ours), ms(theirs), ratio(theirs, ours))

    def options(self) -> None:
        jobs = [Job([37, 19, 5], 20_000, 32, 5), Job([300, 101, 7], 10_000, 77, 3), Job([64, 16], 300_000, 128, 1)]
        cases = [(option, ("pretrain", option), ("pretrain", "")) for option in OPTIONS]
        cases += [(option, ("pretrain", option), ("pretrain", "four in turn")) for option in ("four at once", "four in the pool")]
        cases += [(f"fine-tuning: {option}", ("finetune", option), ("finetune", "")) for option in ("default noise and dropout", "pool")]
        cases += [("PCA: chunks", ("pca", "chunks"), ("pca", ""))]
        columns = []
        for job in jobs:
            self.data(job)
            races = [self.race(*(self.ours(verb, job, option) for verb, option in pair), rest=0) for _, *pair in cases]
            columns.append([ratio(*times) for times in races])
        heading("time, against the plain job", *map(describe, jobs))
        for name, *cells in zip([name for name, *_ in cases], *columns):
            show(name, *cells)

    def inference(self) -> None:
        verbs = ["encode", "reconstruct", "predict", "row"]
        heading("ms, and the ratio to ONNX Runtime", *verbs)
        for widths in (JOBS[name].widths for name in ("table", "digits-32", "wide")):
            job = Job(widths, 50_000)
            x, cells = self.data(job), []
            for verb in verbs:
                peer = partial(rivals.onnx_model(verb, widths), x[:1] if verb == "row" else x)
                ours, theirs = self.race(self.ours(verb, job), timer(peer))
                cells.append(f"{ms(ours)}, {ratio(theirs, ours)}")
            show("-".join(map(str, widths)), *cells)

    def pca(self) -> None:
        from sklearn.decomposition import PCA

        def rebuild(peer: PCA, x: Array) -> Array:
            return peer.inverse_transform(peer.transform(x))

        heading("ms, and the ratio to scikit-learn", "k", "fit", "encode", "reconstruct")
        for rows, columns, k in [(7_291, 256, 16), (60_000, 784, 30), (500, 20_000, 20), (1_000_000, 30, 5), (5_000, 3_000, 40)]:
            job = Job([columns, k], rows)
            x, cells = self.data(job), []
            peer = PCA(k).fit(x)
            verbs = {"": PCA(k).fit, "encode": peer.transform, "reconstruct": partial(rebuild, peer)}
            for option, verb in verbs.items():
                ours, theirs = self.race(self.ours("pca", job, option), timer(partial(verb, x)), rest=0.3)
                cells.append(f"{ms(ours)}, {ratio(theirs, ours)}")
            show(f"{rows:,} × {columns:,}", k, *cells)

    def outliers(self) -> None:
        from pyod.models.auto_encoder import AutoEncoder

        def fit(x: Array) -> None:
            AutoEncoder(verbose=0).fit(x)

        heading("shape", "layerwise, ms", "PyOD's autoencoder, ms", "ratio")
        for rows, columns in [(200, 30), (2_000, 166), (6_000, 9)]:
            job = Job([columns, 1], rows)
            x = self.data(job)
            ours, theirs = self.race(self.ours("outliers", job), timer(partial(fit, x)))
            show(f"{rows:,} × {columns}", ms(ours), ms(theirs), ratio(theirs, ours))


def main() -> None:
    reports = ["train", "mixed", "frameworks", "shapes", "extremes", "options", "inference", "pca", "outliers"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reports", nargs="*", default=["train"], help=f"any of {', '.join(reports)}; default: train")
    parser.add_argument("--usps", type=Path, help="the folder of zip.train.gz; without it, synthetic rows stand in")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=time.time_ns() % 10**6, help="of the shapes; default: a new one")
    arguments = parser.parse_args()
    if unknown := set(arguments.reports) - set(reports):
        parser.error(f"no such report: {', '.join(unknown)}")
    warnings.filterwarnings("ignore")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.usps, arguments.rounds, arguments.seed)
        for report in arguments.reports:
            getattr(bench, report)()


if __name__ == "__main__":
    main()

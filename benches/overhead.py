#!/usr/bin/env python3
"""Prints the time of a call from Python over that of the same call in Rust, as a Markdown table.

    pip install ./python
    python benches/overhead.py [ROUNDS]
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peers import JOBS, Bench, heading, ms, ratio, show, timer
from rivals import Job

import layerwise as lw


def compare(bench: Bench, name: str, verb: str, job: Job, call: Callable[[], object]) -> None:
    rust, python = bench.race(bench.ours(verb, job), timer(call), rest=0.01)
    show(f"{verb} {name}", ms(rust), ms(python), ratio(python, rust))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), None, int(sys.argv[1]) if sys.argv[1:] else 11, seed=0)
        heading("job", "Rust, ms", "Python, ms", "ratio")
        for name, job in JOBS.items():
            plain = lw.Pretrainer(job.widths[1:], epochs=job.epochs, batch_size=job.batch, optimizer="adam")
            plain.set_params(scaling="none", noise=("gaussian", 0))
            compare(bench, name, "pretrain", job, partial(plain.fit, bench.data(job)))
        for name in ("table", "digits-32", "wide"):
            job = Job(JOBS[name].widths, 50_000)
            x = bench.data(job)
            compare(bench, name, "encode", job, partial(lw.Pretrainer(job.widths[1:], epochs=0).fit(x).transform, x))
        for rows, columns, k in [(7_291, 256, 16), (1_000_000, 30, 5)]:
            job = Job([columns, k], rows)
            compare(bench, f"{rows:,} × {columns}", "pca", job, partial(lw.PCA(k).fit, bench.data(job)))


if __name__ == "__main__":
    main()

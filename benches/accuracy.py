#!/usr/bin/env python3
"""The peers' accuracy on the splits that the examples use.

    python benches/accuracy.py USPS_FOLDER ADBENCH_FOLDER
    python benches/accuracy.py plant PLANT.npz
    python benches/accuracy.py gaps TABLES_FOLDER JOBS_FOLDER
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray as Array
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

Labelled = tuple[Array, Array]


def report(title: str, runs: list[dict[str, float]]) -> None:
    print(title, *(f"{peer} {np.mean([run[peer] for run in runs]):.3f}" for peer in runs[0]), sep="; ", flush=True)


def few_labels(train: Labelled, test: Labelled, draw: int) -> dict[str, float]:
    x, y = train
    rows = np.concatenate([np.flatnonzero(y == digit)[draw::50][:10] for digit in range(10)])
    known = np.where(np.isin(np.arange(len(y)), rows), y, -1)
    models = {
        "MLP": MLPClassifier(random_state=draw).fit(x[rows], y[rows]),
        "SVM": SVC(C=10).fit(x[rows], y[rows]),
        "label spreading": LabelSpreading("knn", n_neighbors=5, alpha=0.95, max_iter=200).fit(x, known),
    }
    return {peer: 1 - model.score(*test) for peer, model in models.items()}


def outliers(path: Path, clean: bool) -> dict[str, float]:
    from pyod.models.auto_encoder import AutoEncoder

    table = np.load(path)
    stride = -(-len(table["y"]) // 10_000)
    x, y = table["X"][::stride].astype("f4"), table["y"][::stride]
    trains = np.arange(len(y)) % 5 < 3
    train = x[trains & (y == 0) if clean else trains]
    train, test = map(StandardScaler().fit(train).transform, (train, x[~trains]))
    scores = {
        "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
        "5th neighbour": NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0][:, -1],
        "PyOD's autoencoder": AutoEncoder(verbose=0).fit(train).decision_function(test),
    }
    return {peer: roc_auc_score(y[~trains], values) for peer, values in scores.items()}


def plant(path: Path) -> None:
    """A faulty row is detected if it scores above 99% of the normal run."""
    runs = np.load(path)
    scale = StandardScaler().fit(runs["train"].astype("f8")).transform
    train, test, normal = scale(runs["train"]), scale(np.vstack([runs["normal"], *runs["faults"]])), len(runs["normal"])
    scores = {
        "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
        "5th neighbour": NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0][:, -1],
        "Mahalanobis distance": EmpiricalCovariance().fit(train).mahalanobis(test),
    }
    report("detected", [{peer: np.mean(s[normal:] > np.quantile(s[:normal], 0.99)) for peer, s in scores.items()}])


def with_gaps(x: Array, seed: int) -> Array:
    """Hides the same 30% of the cells as `with_gaps` in examples/missing_values.rs, by SplitMix64."""
    z = (np.arange(x.size, dtype="u8") + (seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.where((z >> 32).reshape(x.shape) % 10 < 3, np.nan, x)


def imputation(train: Array | None, truth: Array, seed: int) -> dict[str, float]:
    gaps = with_gaps(truth, seed)
    filled = KNNImputer().fit(gaps if train is None else train).transform(gaps)
    return {"KNNImputer": float(np.sqrt(np.mean((filled - truth)[np.isnan(gaps)] ** 2)))}


def miss_forest(gaps: Array, levels: Array) -> Array:
    """Stekhoven and Buehlmann (2012), with 50 trees and four rounds."""
    missing = np.isnan(gaps)
    filled = np.where(missing, np.nanmedian(gaps, 0).round(), gaps)
    for _ in range(4):
        for column in np.flatnonzero(missing.any(0)):
            others, gap = np.delete(filled, column, 1), missing[:, column]
            kind = RandomForestClassifier if levels[column] else RandomForestRegressor
            forest = kind(50, max_features="sqrt", random_state=0).fit(others[~gap], filled[~gap, column])
            filled[gap, column] = forest.predict(others[gap])
    return filled


def mixed_tables(folder: Path, jobs: Path) -> None:
    """Hides a fifth of the cells of each CSV table that has 2 to 15 text columns and at most 30 in all.

    The last column is dropped, and at most 1,500 of the first 70% of the rows are used. Each job is written
    to `jobs`, where examples/missing_values.rs can read it.
    """
    jobs.mkdir(exist_ok=True)
    runs = []
    for path in sorted(folder.iterdir()):
        table = pd.read_csv(path)
        table = table.iloc[: min(len(table) * 7 // 10, 1500), :-1].copy()
        levels = np.zeros(table.shape[1], "i8")
        for name in table.select_dtypes(exclude="number"):
            codes, found = pd.factorize(table[name], sort=True)
            table[name], levels[table.columns.get_loc(name)] = np.where(codes < 0, np.nan, codes), len(found)
        if not 2 <= np.count_nonzero(levels) <= 15 or len(levels) > 30:
            continue
        name, truth = path.name.split(".")[0], np.ascontiguousarray(table, "f8")
        gaps = np.where(np.random.default_rng(0).random(truth.shape) < 0.2, np.nan, truth)
        np.savez(jobs / name, gaps=gaps, truth=truth, levels=levels)
        start, hidden = time.perf_counter(), np.isnan(gaps) & ~np.isnan(truth)
        errors = (miss_forest(gaps, levels) - truth) / (np.nanstd(truth, 0) + 1e-12)
        rmse, wrong = np.sqrt(np.mean(errors[hidden & (levels == 0)] ** 2)), np.mean(errors[hidden & (levels > 0)] != 0)
        runs.append({"RMSE": rmse, "wrong levels": wrong, "seconds": time.perf_counter() - start})
        report(f"missForest on {name}", runs[-1:])
    report("missForest, mean", runs)


def main(usps: Path, adbench: Path) -> None:
    tables = [np.loadtxt(usps / f"zip.{part}.gz", dtype="f4") for part in ("train", "test")]
    train, test = [(table[:, 1:], table[:, 0].astype(int)) for table in tables]
    report("RMSE on USPS", [imputation(train[0], test[0], 1)])
    for name in ("6_cardio", "18_Ionosphere", "30_satellite", "40_vowels"):
        x = np.load(adbench / f"{name}.npz")["X"]
        report(f"RMSE on {name}", [imputation(None, (x - x.mean(0)) / x.std(0), seed) for seed in (1, 2, 3)])
    report("USPS error with all labels", [{"MLP": 1 - MLPClassifier(random_state=0).fit(*train).score(*test)}])
    report("USPS error with 100 labels", [few_labels(train, test, draw) for draw in range(5)])
    for setting, clean in (("clean", True), ("contaminated", False)):
        report(f"ROC AUC, {setting}", [outliers(path, clean) for path in sorted(adbench.glob("*.npz"))])


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    match sys.argv[1:]:
        case ["plant", path]:
            plant(Path(path))
        case ["gaps", tables, jobs]:
            mixed_tables(Path(tables), Path(jobs))
        case [usps, adbench]:
            main(Path(usps), Path(adbench))
        case _:
            sys.exit(__doc__)

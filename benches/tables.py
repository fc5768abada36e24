"""Prints layerwise's losses on mixed tables beside three peers', as a Markdown table.

    pip install -r benches/requirements.txt
    python benches/tables.py few|all FOLDER

FOLDER holds shuffled CSV tables whose last column is `class` or `target`. The first 70% of the rows train and the
rest test. With `few`, only 100 training rows have labels, in three draws. A loss is the log loss or the squared error,
and is shown over the lowest of the peers'. The score is the geometric mean of those ratios.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Array = NDArray[Any]
# A contestant's predictions for each draw, and the seconds that all of them took.
Outcome = tuple[list[Array], float]
OURS = {
    "auto": ("auto", "pre-trained"),
    "auto, untrained": ("auto", "untrained"),
    "d-128-64": ("plain", "pre-trained"),
    "d-128-64, untrained": ("plain", "untrained"),
}


class Job(NamedTuple):
    cells: Array  # A category is its level's index, and a gap is NaN.
    levels: Array  # For each column, or 0 for a number.
    one_hot: Array  # Z-scores with gaps at the median, and an indicator for each level.
    y: Array
    classes: Array  # Empty for a regression.
    cut: int
    draws: Array  # The first labelled row, and the end of them.


def read(path: Path, regime: str) -> Job:
    table = pd.read_csv(path)
    x, y, cut = table.iloc[:, :-1], table.iloc[:, -1], len(table) * 7 // 10
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    one_hot, cells, levels = encoder.fit(x[:cut]).transform(x).astype("f4"), x.copy(), np.zeros(x.shape[1], "i8")
    for name in x.select_dtypes(exclude="number"):
        codes, found = pd.factorize(x[name], sort=True)
        cells[name], levels[x.columns.get_loc(name)] = np.where(codes < 0, np.nan, codes), len(found)
    answers, names = pd.factorize(y, sort=True) if y.name == "class" else (y.to_numpy(), [])
    draws = [[100 * draw, 100 * draw + 100] for draw in range(3)] if regime == "few" else [[0, cut]]
    return Job(np.asarray(cells, "f8"), levels, one_hot, answers, np.arange(len(names)), cut, np.array(draws, "i8"))


def loss(truth: Array, predicted: Array, classes: Array) -> float:
    """A probability counts as at least 0.001, so a class with no labelled row costs everyone the same."""
    if not len(classes):
        return float(np.mean((predicted.ravel() - truth) ** 2))
    return float(-np.log(np.maximum((predicted * (truth[:, None] == classes)).sum(1), 1e-3)).mean())


def peers(job: Job) -> dict[str, Any]:
    """The linear model chooses its penalty by cross-validation. LightGBM is smaller on few rows."""
    boosting: dict[str, Any] = {"verbose": -1, "learning_rate": 0.05, "n_estimators": 150, "reg_lambda": 1, "colsample_bytree": 0.7}
    if len(job.draws) > 1:
        boosting |= {"n_estimators": 60, "num_leaves": 6, "min_child_samples": 5}
    if not len(job.classes):
        forest = RandomForestRegressor(200, max_features=0.33, random_state=0)
        return {"linear": RidgeCV(np.logspace(-2, 3, 11)), "forest": forest, "LightGBM": LGBMRegressor(**boosting)}

    def scoring(model: Any, x: Array, y: Array) -> float:
        return -loss(y, model.predict_proba(x), model.classes_)

    linear = GridSearchCV(LogisticRegression(max_iter=300), {"C": [0.01, 0.1, 1, 10]}, scoring=scoring, cv=KFold(4))
    return {"linear": linear, "forest": RandomForestClassifier(200, random_state=0), "LightGBM": LGBMClassifier(**boosting)}


def run_peer(job: Job, model: Any) -> Outcome:
    predictions, test, start = [], job.one_hot[job.cut :], time.perf_counter()
    for first, end in job.draws:
        model.fit(job.one_hot[first:end], job.y[first:end])
        is_class = len(job.classes) > 0
        predictions.append(model.predict_proba(test) @ (model.classes_[:, None] == job.classes) if is_class else model.predict(test))
    return predictions, time.perf_counter() - start


def run_ours(job: Job, stack: str, start: str) -> Outcome:
    x = np.ascontiguousarray(job.cells if stack == "auto" else job.one_hot, "f8")
    with tempfile.TemporaryDirectory() as folder:
        paths, y = [f"{folder}/{name}.npz" for name in ("job", "results")], job.y[: job.cut].astype("f8")
        np.savez(paths[0], x=x[: job.cut], test=x[job.cut :], y=y, levels=job.levels, draws=job.draws, classes=1.0 * job.classes)
        command = ["cargo", "bench", "--quiet", "--bench", "tables", "--", *paths, stack, start]
        subprocess.run(command, check=True, cwd=Path(__file__).parent)
        results = np.load(paths[1])
        return [results[str(number)] for number in range(len(job.draws))], float(results["seconds"])


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("regime", choices=["few", "all"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    show("table", "best peer's loss", "linear", "forest", "LightGBM", *OURS)
    show(*["---"] * (5 + len(OURS)))
    ratios, seconds = [], []
    for path in sorted(arguments.folder.iterdir()):
        job = read(path, arguments.regime)
        outcomes = [run_peer(job, model) for model in peers(job).values()] + [run_ours(job, *how) for how in OURS.values()]
        losses = np.array([np.mean([loss(job.y[job.cut :], p, job.classes) for p in each]) for each, _ in outcomes])
        ratios.append(losses / losses[:3].min())
        seconds.append([taken for _, taken in outcomes])
        show(path.name.split(".")[0], f"{losses[:3].min():.3g}", *(f"{ratio:.2f}" for ratio in ratios[-1]))
    show("**score**", "", *(f"**{score:.3f}**" for score in np.exp(np.log(ratios).mean(0))))
    show("seconds", "", *(f"{total:.1f}" for total in np.sum(seconds, 0)))


if __name__ == "__main__":
    main()

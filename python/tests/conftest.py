from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import layerwise as lw

CRATE = Path(__file__).parents[2]
KINDS = [lw.Pretrainer, lw.Autoencoder, lw.PCA, lw.Classifier, lw.Regressor, lw.OutlierDetector, lw.Imputer]


def quick(kind, **params):
    """An estimator with a small budget."""
    if kind in (lw.Classifier, lw.Regressor):
        return kind(**{"pretrainer": lw.Pretrainer([16], epochs=5), "epochs": 40, "noise": ("gaussian", 0), **params})
    return kind(**params) if kind is lw.PCA else kind(**{"epochs": 5, **params})


def result(estimator, X):
    """What an estimator is for."""
    method = next(
        name for name in ("predict_proba", "score_samples", "predict", "transform") if hasattr(estimator, name)
    )
    return getattr(estimator, method)(X)


def clusters(rows, seed=0, columns=12, count=4):
    """Rows near some curved surfaces, which are the same for every seed, and the number of each row's."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    slopes, centres = fixed.normal(size=(count, 2, columns)), fixed.normal(size=(count, columns))
    y = rng.integers(count, size=rows)
    x = np.tanh(0.5 * np.einsum("ni,nij->nj", rng.normal(size=(rows, 2)), slopes[y]) + centres[y])
    return x + 0.05 * rng.normal(size=x.shape), y


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def penguins():
    return pd.read_csv(CRATE / "examples/data/penguins.csv")


def pytest_addoption(parser):
    parser.addoption("--defaults", action="store_true", help="run check_estimator at the full default budgets")

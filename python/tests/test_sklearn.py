"""scikit-learn's conventions."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import clusters, quick, result
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import layerwise as lw

WEIGHTS = {"check_sample_weight_equivalence_on_dense_data": "mini-batches differ when rows are repeated"}


def test_check_estimator(kind, request):
    estimator = kind() if request.config.getoption("--defaults") else quick(kind)
    checks.check_estimator(estimator, expected_failed_checks=WEIGHTS, on_skip=None)


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_feature_names_and_set_output(kind):
    tests = [checks.check_dataframe_column_names_consistency]
    if hasattr(kind, "transform"):
        tests += [checks.check_transformer_get_feature_names_out, checks.check_transformer_get_feature_names_out_pandas]
        tests += [checks.check_set_output_transform, checks.check_set_output_transform_pandas]
        tests += [checks.check_global_output_transform_pandas, checks.check_set_output_transform_polars]
        tests += [checks.check_get_feature_names_out_error]
    for test in tests:
        test(kind.__name__, quick(kind))


def test_needs_no_arguments(kind):
    x, y = clusters(120)
    estimator = kind().fit(x, y)
    assert np.isfinite(result(estimator, x)).all()
    assert repr(estimator) == f"{kind.__name__}()"
    if kind in (lw.Classifier, lw.Regressor):
        assert estimator.score(*clusters(500, seed=1)) > 0.9


def test_search_over_a_pipeline_in_workers(penguins):
    X, y = penguins.drop(columns="species"), penguins["species"]
    pipeline = make_pipeline(quick(lw.Imputer), quick(lw.Classifier))
    grid = {"classifier__epochs": [0, 40], "classifier__pretrainer__noise": [("masking", 0.1)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.best_params_["classifier__epochs"] == 40
    assert search.best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:X has feature names, but PCA")
def test_copies_give_the_same_results(kind, tmp_path):
    x, y = clusters(150)
    X = pd.DataFrame(x).add_prefix(" c")
    estimator = quick(kind, n_jobs=1).fit(X, y)
    estimator.save(tmp_path / "model")
    joblib.dump(estimator, tmp_path / "dump")
    copies = [pickle.loads(pickle.dumps(estimator)), joblib.load(tmp_path / "dump", mmap_mode="r")]
    copies += [
        clone(estimator).set_params(n_jobs=-1).fit(X, y),
        lw.load(tmp_path / "model"),
        kind.load(tmp_path / "model"),
    ]
    for copy in copies:
        assert type(copy) is kind
        assert_array_equal(result(copy, X), result(estimator, X))


@pytest.mark.parametrize("params", [{}, {"n_components": 3, "whiten": True}, {"n_components": 0.9}])
def test_pca_is_scikit_learns(params):
    x, _ = clusters(300)
    ours, theirs = lw.PCA(**params).fit(x), decomposition.PCA(**params).fit(x)
    for (
        name
    ) in "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_ n_components_".split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(ours.transform(x), theirs.transform(x), atol=1e-9)
    assert_allclose(ours.inverse_transform(ours.transform(x)), theirs.inverse_transform(theirs.transform(x)), atol=1e-9)


def test_outliers_are_negative():
    (x, _), (later, _) = clusters(1000), clusters(1000, seed=1)
    later[:10, 3] += 5
    detector = lw.OutlierDetector(false_alarm_rate=0.05, max_contamination=0.01).fit(x)
    assert_array_equal(detector.predict(later[:10]), -1)
    assert 0.02 < np.mean(detector.predict(later[10:]) == -1) < 0.1
    assert_array_equal(detector.predict(later) == -1, detector.p_values(later) <= 0.05)
    assert_array_equal(detector.blame(later[:10]).argmax(axis=1), 3)
    assert_allclose(detector.blame(later).sum(axis=1), -detector.score_samples(later), rtol=1e-4, atol=1e-6)
    assert np.mean(detector.recalibrate(later + 1).predict(later + 1) == -1) <= 0.05


@pytest.mark.parametrize("kind", [lw.Classifier, lw.Regressor])
def test_unlabelled_rows_come_either_way(kind):
    x, y = clusters(400)
    apart = quick(kind, epochs=3).fit(x[:40], y[:40], unlabelled=x[40:])
    together = quick(kind, epochs=3).fit(x, [*y[:40], *[None] * 360])
    assert apart.history_[0]["used_unlabelled"] is not None
    assert_array_equal(result(apart, x), result(together, x))
    assert_array_equal(apart.pretrainer_.transform(x), clone(apart.pretrainer).fit_transform(x))


def test_a_frozen_pretrainer_is_used_as_it_is():
    x, y = clusters(200)
    autoencoder = lw.Autoencoder(8, epochs=20).fit(x)
    classifier = clone(quick(lw.Classifier, pretrainer=FrozenEstimator(autoencoder), freeze=1)).fit(x, y)
    assert classifier.pretrainer_ is autoencoder
    assert classifier.score(x, y) > 0.9


def test_weights_decide_between_rows_that_disagree():
    x, y = np.zeros((200, 2)), np.array(["a", "b"] * 100)
    for label in "ab":
        assert quick(lw.Classifier).fit(x, y, np.where(y == label, 9, 1)).predict(x[:1]) == label
        assert quick(lw.Classifier, class_weight={label: 9}).fit(x, y).predict(x[:1]) == label


@pytest.mark.parametrize("kind", [lw.Pretrainer, lw.Autoencoder, lw.Classifier, lw.Regressor])
def test_warm_start_continues(kind):
    x, y = clusters(200)
    estimator = quick(kind, warm_start=True).fit(x, y)
    before = result(estimator, x)
    assert_array_equal(result(estimator.set_params(epochs=0).fit(x, y), x), before)
    assert not np.array_equal(result(estimator.set_params(epochs=2).fit(x, y), x), before)


def test_images():
    rng = np.random.default_rng(0)
    y, images = np.arange(80) % 2, 0.1 * rng.normal(size=(80, 8, 8))
    for image, is_upright in zip(images, y):
        (image.T if is_upright else image)[rng.integers(8)] += 1
    x = images.reshape(80, 64)
    layers = [lw.Local(6, (3, 3), pool=(3, 2), pooling="mean")]
    assert lw.Pretrainer([], image_shape=(8, 8), local_layers=layers, epochs=1).fit_transform(x).shape == (
        80,
        2 * 3 * 6,
    )
    classifier = lw.Classifier(image_shape=(8, 8, 1), shifts=1, epochs=30, noise=("gaussian", 0)).fit(x[:40], y[:40])
    assert classifier.score(x[40:], y[40:]) > 0.9


OPTIONS = {
    "batch_size": 7,
    "learning_rate": 0.1,
    "optimizer": "sgd",
    "schedule": "cosine",
    "weight_decay": 0.1,
    "weight_elimination": 0.1,
    "dropout": 0.5,
    "hold_out": 0.3,
    "scaling": "none",
    "random_state": None,
    "activation": "relu",
    "noise": ("salt_and_pepper", 0.2),
    "tied": True,
    "sparsity": ("kl", 0.1, 1.0),
    "contractive": 0.5,
    "bounds": (-2, 2),
    "hidden_layer_sizes": (9,),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_counts(name):
    x, _ = clusters(100)
    changed = quick(lw.Autoencoder, **{name: OPTIONS[name]})
    assert not np.array_equal(changed.fit_transform(x), quick(lw.Autoencoder).fit_transform(x))


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_keeps_text(penguins, library, frame):
    for X in (penguins, pl.from_pandas(penguins)):
        filled = quick(lw.Imputer).set_output(transform=library).fit_transform(X)
        assert isinstance(filled, frame)
        assert set(filled["sex"]) == set(penguins["sex"].dropna())

"""`layerwise.dask`, on a local cluster of two processes."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import clusters, quick, result
from distributed import Client, LocalCluster, SchedulerPlugin
from numpy.testing import assert_allclose, assert_array_equal

import layerwise as lw
import layerwise.dask as lwd


@pytest.fixture(scope="module", autouse=True)
def client():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        yield client


def in_order(rows):
    x, y = clusters(rows)
    return x[np.argsort(y)], np.sort(y)


def test_pca_is_exact():
    x = in_order(5000)[0] + 1e6
    expected = lw.PCA(0.95, standardize=True).fit(x)
    array = da.from_array(x, chunks=((1, 0, 999, 2000, 500, 1500), (5, 7)))
    for X in (array, dd.from_pandas(pd.DataFrame(x).add_prefix("c"), npartitions=7)):
        pca = lwd.fit(lw.PCA(0.95, standardize=True), X)
        assert_allclose(pca.components_, expected.components_, atol=1e-8)
        assert_allclose(lwd.transform(pca, X).compute(), expected.transform(x), atol=1e-7)


class Killer(SchedulerPlugin):
    """Kills the worker that is given the fifth leg."""

    def __init__(self, processes):
        self.processes, self.legs, self.killed = processes, 0, None

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing" and str(key).startswith("_leg"):
            self.legs += 1
            if self.legs == 5:
                self.killed = self.scheduler.tasks[key].processing_on.address
                os.kill(self.processes[self.killed], signal.SIGKILL)


def test_a_network_on_sorted_partitions_survives_a_killed_worker(client):
    (x, _), (test, _) = in_order(40_000), clusters(5000, seed=1)
    X = da.from_array(x, chunks=(10_000, -1)).persist()
    estimator = lw.Autoencoder(4, n_jobs=1)
    client.register_plugin(Killer(client.run(os.getpid)), name="killer")
    disturbed = lwd.fit(estimator, X).transform(test)
    killed = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["killer"].killed)
    assert killed is not None and killed not in client.nthreads()
    assert_array_equal(disturbed, lwd.fit(estimator, X).transform(test))
    assert -estimator.score(test) < 1.05 * -lw.Autoencoder(4).fit(x).score(test)
    client.wait_for_workers(2)


def test_every_estimator_fits_and_scores_a_data_frame(kind, penguins):
    target = "species" if kind is lw.Classifier else "body_mass_g"
    if kind is lw.PCA:
        penguins = penguins.select_dtypes("number").fillna(0)
    frame, X = dd.from_pandas(penguins, npartitions=3), penguins.drop(columns=target)
    estimator = lwd.fit(quick(kind), frame, target)
    assert list(estimator.feature_names_in_) == list(X.columns)
    method = next(name for name in ("predict_proba", "score_samples", "predict", "transform") if hasattr(kind, name))
    lazy = lwd.apply(estimator, method, frame.drop(columns=target))
    assert lazy.npartitions == 3
    assert_array_equal(lazy.compute(), result(estimator, X))
    assert_array_equal(lazy.compute().index, X.index)
    if kind in (lw.Classifier, lw.Regressor):
        known = penguins[target].notna()
        assert estimator.score(X[known], penguins[target][known]) > 0.8


def test_few_labels_on_an_array():
    x, y = in_order(4000)
    few = np.where(np.arange(4000) % 100 == 0, y, np.nan)
    X = da.from_array(x.astype(np.float32), chunks=(1000, 5))
    classifier = lwd.fit(quick(lw.Classifier), X, da.from_array(few, chunks=700))
    assert classifier.history_[0]["used_unlabelled"] is not None
    assert (lwd.predict(classifier, X).compute() == y).mean() > 0.9


def test_scoring_is_lazy():
    pca, bad = lw.PCA(2).fit(clusters(50)[0]), da.full((40, 12), np.inf, chunks=10)
    lazy = lwd.transform(pca, bad)
    assert lazy.shape == (40, 2)
    with pytest.raises(ValueError, match="infinity"):
        lazy.compute()


def test_refusals():
    X = da.from_array(clusters(50)[0], chunks=20)
    with pytest.raises(TypeError, match="layerwise.dask"):
        lw.PCA().fit(X)
    with pytest.raises(ValueError, match="without validation"):
        lwd.fit(lw.Autoencoder(hold_out=0.1), X)
    with pytest.raises(ValueError, match="at least 1 row"):
        lwd.fit(lw.Autoencoder(), X[:0])
    with pytest.raises(TypeError, match="y must be"):
        lwd.fit(lw.Classifier(), X)

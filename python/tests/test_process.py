"""Threads, signals and forks."""

import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest
from conftest import clusters, quick, result
from numpy.testing import assert_array_equal

import layerwise as lw
from layerwise import _jobs

FOR_EVER = 10**9


def fits_under_way():
    return sum(thread.name == "layerwise" for thread in threading.enumerate()) - len(_jobs._idle)


def test_ctrl_c_ends_an_endless_fit(kind):
    """The signal comes from a Python thread, which can only run if the fit has released the GIL."""
    x, y = clusters(300)
    estimator = quick(kind) if kind is lw.PCA else quick(kind, epochs=FOR_EVER)

    def press():
        while not fits_under_way():
            time.sleep(0.01)
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit_chunks(lambda: (x for _ in range(FOR_EVER))) if kind is lw.PCA else estimator.fit(x, y)
    deadline = time.monotonic() + 60
    while fits_under_way():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not hasattr(estimator, "n_features_in_")


def test_a_callback_can_stop_or_fail_a_fit():
    x, _ = clusters(100)
    seen = []

    def watch(epoch):
        seen.append((epoch.epoch, threading.current_thread()))
        return epoch.epoch == 3

    (history,) = lw.Autoencoder(epochs=FOR_EVER, callback=watch).fit(x).history_
    assert seen == [(epoch, threading.current_thread()) for epoch in (1, 2, 3)]
    assert (len(history["errors"]), history["stop"]) == (3, "callback")
    with pytest.raises(ZeroDivisionError):
        lw.Autoencoder(epochs=FOR_EVER, callback=lambda epoch: 1 // 0).fit(x)


def wide_fit():
    x = np.random.default_rng(0).normal(size=(3000, 256))
    return np.hstack([result(estimator.fit(x), x) for estimator in (lw.Autoencoder(256, epochs=1), lw.PCA(5))])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_fits_as_its_parent_does():
    expected = wide_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(wide_fit).get(timeout=120), expected)

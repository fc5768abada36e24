"""Fitting and scoring a Dask array or data frame, which stays where it is. It needs the extra `dask`.

Every step is an ordinary task, so Dask schedules it, and repeats it if its worker is lost.
"""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from math import ceil
from typing import Any, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import Delayed, delayed
from sklearn.utils.validation import check_is_fitted

from . import _core, _tables
from ._answers import Classes, Targets
from ._base import Estimator, Network, Unsupervised, draw_seed
from ._encoders import PCA, Autoencoder, Pretrainer
from ._imputer import Imputer
from ._inputs import Array, Schema
from ._jobs import Job
from ._outliers import OutlierDetector
from ._supervised import Rows, Supervised

__all__ = ["apply", "fit", "predict", "predict_proba", "transform"]

Collection = da.Array | dd.DataFrame | dd.Series
Fitted = TypeVar("Fitted", bound=Estimator[Any])

# The pooled sample, which fixes a network's columns and scaling, and steadies it on sorted partitions.
_SAMPLE_ROWS = 8192


def apply(estimator: Estimator[Any], method: str, X: da.Array | dd.DataFrame) -> Collection:
    """A fitted estimator's `method` on each partition, lazily.

    An array gives an array. A data frame gives a series or a data frame, with the same index.
    """
    check_is_fitted(estimator)
    _check(X)
    if isinstance(X, da.Array):
        meta = _on_array(np.empty((0, X.shape[1]), X.dtype), estimator, method)
        shape = {"chunks": (X.chunks[0], *meta.shape[1:]), "drop_axis": [1] if meta.ndim == 1 else []}
        return X.rechunk({1: -1}).map_blocks(_on_array, _whole(estimator), method, meta=meta, **shape)
    meta = _on_frame(X._meta, estimator, method)
    return X.map_partitions(_on_frame, _whole(estimator), method, meta=meta, enforce_metadata=False)


def transform(estimator: Estimator[Any], X: da.Array | dd.DataFrame) -> Collection:
    """`estimator.transform` on each partition, lazily."""
    return apply(estimator, "transform", X)


def predict(estimator: Estimator[Any], X: da.Array | dd.DataFrame) -> Collection:
    """`estimator.predict` on each partition, lazily."""
    return apply(estimator, "predict", X)


def predict_proba(estimator: Estimator[Any], X: da.Array | dd.DataFrame) -> Collection:
    """`estimator.predict_proba` on each partition, lazily."""
    return apply(estimator, "predict_proba", X)


def _on_array(part: Any, estimator: Estimator[Any], method: str) -> Any:
    return np.asarray(getattr(estimator, method)(part))


def _on_frame(part: pd.DataFrame, estimator: Estimator[Any], method: str) -> Any:
    result = getattr(estimator, method)(part)
    if _tables.library_of(result):
        return _tables.convert(result, "pandas", part)
    if result.ndim == 1:
        return pd.Series(result, part.index, dtype=result.dtype, name=method)
    if method in ("transform", "predict_proba"):
        names = estimator.get_feature_names_out() if method == "transform" else estimator.classes_
    else:
        names = part.columns if method in ("reconstruct", "blame") else None
    return pd.DataFrame(result, part.index, names)


def fit(estimator: Fitted, X: da.Array | dd.DataFrame, y: Collection | str | None = None) -> Fitted:
    """Fits an estimator, and returns it. `y` is partitioned as `X` is, or is the name of one of its columns.

    Partitions are read many times, so `persist` those that are costly to compute.
    """
    _check(X)
    if isinstance(y, str) and isinstance(X, dd.DataFrame):
        X, y = X.drop(columns=y), X[y]
    parts = _partitions(X)
    if isinstance(estimator, PCA):
        _merge_moments(estimator, parts, X)
    elif isinstance(estimator, Pretrainer | Autoencoder):
        _pretrain(estimator, parts)
    elif isinstance(estimator, OutlierDetector):
        # Some of its rows must lie beyond the threshold.
        _fit_sample(estimator, parts, max(4 * _SAMPLE_ROWS, int(20 / (estimator.false_alarm_rate or 1))))
    elif isinstance(estimator, Imputer):
        estimator.fit_chunks(lambda: (part.compute() for part in parts))
    elif isinstance(estimator, Supervised):
        _fine_tune(estimator, parts, _aligned(y, X))
    else:
        raise TypeError(f"{estimator!r} is not one of layerwise's estimators")
    return estimator


def _check(X: Any) -> None:
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise TypeError(f"X must be a Dask data frame, or a Dask array of two dimensions, not {type(X).__name__}")
    if isinstance(X, da.Array) and np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call its `compute_chunk_sizes` first")


def _partitions(X: Collection) -> list[Delayed]:
    if isinstance(X, da.Array):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    return X.to_delayed()


def _aligned(y: Any, X: da.Array | dd.DataFrame) -> list[Delayed]:
    if not isinstance(y, Collection):
        raise TypeError(f"y must be a Dask collection or the name of a column, not {type(y).__name__}")
    if isinstance(y, da.Array) and isinstance(X, da.Array) and X.shape[0] == y.shape[0]:
        y = y.rechunk({0: X.chunks[0]})
    parts, expected = _partitions(y), X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if len(parts) != expected:
        raise ValueError(f"X has {expected} partitions, but y has {len(parts)}")
    return parts


def _merge_moments(pca: PCA, parts: Sequence[Delayed], X: da.Array | dd.DataFrame) -> None:
    """Each partition's means and sums of products merge exactly."""
    schema, _ = pca._describe_chunks(lambda: [np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta])
    moments = [delayed(_moments)(part, _whole(schema), _whole(pca)) for part in parts]
    while len(moments) > 1:
        moments = [delayed(reduce)(_core.Moments.merge, moments[i : i + 4]) for i in range(0, len(moments), 4)]
    merged, job = moments[0].compute(), Job()
    trainer = pca._trainer(pca._options(schema, job), (merged.rows, schema.width))
    pca._adopt(job.run(lambda interrupt: trainer.fit_moments(merged, interrupt)), schema)


def _moments(part: Any, schema: Schema, pca: PCA) -> _core.Moments:
    return _core.Moments.of(schema.read(part, pca), pca._threads())


def _pretrain(estimator: Pretrainer | Autoencoder, parts: Sequence[Delayed]) -> None:
    if getattr(estimator, "image_shape", None) is None:
        _relay(estimator, parts)
    else:
        _fit_sample(estimator, parts, _SAMPLE_ROWS)


def _relay(estimator: Pretrainer | Autoencoder, parts: Sequence[Delayed]) -> None:
    """The weights go from partition to partition. They come back after each leg, so a lost worker loses only that."""
    remote, sizes = _for_workers(estimator), _sizes(parts)
    relay, model = _core.Relay.over(sizes), None
    sample = delayed(_describe)(remote, _pieces(parts, sizes, _SAMPLE_ROWS)).persist()
    while model is None:
        relay, model = delayed(_leg)(remote, _whole(relay), sample, parts[relay.next_part]).compute()
    estimator._adopt(model, sample[0].compute())


def _leg(estimator: Unsupervised[Any], relay: _core.Relay, sample: tuple[Schema, Array], part: Any) -> Any:
    schema, x = sample
    trainer = estimator._trainer(estimator._options(schema, Job()), x.shape)
    return trainer.fit_leg(relay, x, schema.read(part, estimator).astype(x.dtype, copy=False))


def _fit_sample(estimator: Pretrainer | Autoencoder | OutlierDetector, parts: Sequence[Delayed], rows: int) -> None:
    """For what learns from only a sample anyway: a detector from its rows, and local layers from their patches."""
    remote = _for_workers(estimator)
    sample = delayed(_describe)(remote, _pieces(parts, _sizes(parts), rows))
    fitted = delayed(Unsupervised._fit_rows)(remote, sample[0], sample[1]).compute()
    estimator._adopt(fitted._model, fitted._schema)


def _fine_tune(estimator: Supervised[Any, Any], parts: Sequence[Delayed], ys: Sequence[Delayed]) -> None:
    """All rows pre-train where they are. Only those with an answer pass through here, and a sample of the others."""
    base = estimator._base()
    summaries = compute(*map(delayed(estimator._summarise), ys))
    coding = estimator._coding if estimator._start() else estimator._find_coding(summaries)
    if not base.__sklearn_is_fitted__():
        _pretrain(base, parts)
    shared = _whole(base), _whole(coding)
    rows = [delayed(_separate)(*shared, part, y) for part, y in zip(parts, ys)]
    others = [part[1] for part in rows]
    sizes, pool = _sizes(others), None
    if any(sizes):
        pool = delayed(np.concatenate)(_pieces(others, sizes, estimator._pool_rows(base))).compute()
    estimator._tune_chunks(base, coding, lambda: (part[0].compute() for part in rows), pool)


def _separate(base: Estimator[Any], coding: Classes | Targets, part: Any, y: Any) -> tuple[Rows, Array]:
    rows = Rows.separate(coding, base._read(part), y)
    return rows._replace(unlabelled=rows.unlabelled[:0]), rows.unlabelled


def _whole(value: Any) -> Delayed:
    """One node of a graph, which Dask does not take apart."""
    return delayed(value, traverse=False)


def _for_workers(estimator: Network[Any]) -> Delayed:
    if estimator.callback is not None or estimator.verbose:
        raise ValueError("this fit runs on the workers, so it can have no callback and cannot be verbose")
    # A sample cannot show that there are no gaps.
    allow_missing = getattr(estimator, "allow_missing", None) is not False
    return _whole(
        copy(estimator).set_params(random_state=draw_seed(estimator.random_state), allow_missing=allow_missing)
    )


def _sizes(parts: Sequence[Delayed]) -> list[int]:
    return list(compute(*map(delayed(len), parts)))


def _pieces(parts: Sequence[Delayed], sizes: Sequence[int], rows: int) -> list[Delayed]:
    """About this many `rows` in all, of which each partition gives its share."""
    share = min(rows / max(sum(sizes), 1), 1)
    return [delayed(_piece)(part, ceil(share * size)) for part, size in zip(parts, sizes) if size] or [*parts[:1]]


def _piece(part: Any, count: int) -> Any:
    rows = np.sort(np.random.default_rng(0).choice(len(part), count, replace=False))
    return part.iloc[rows] if isinstance(part, pd.DataFrame) else part[rows]


def _describe(estimator: Estimator[Any], pieces: list[Any]) -> tuple[Schema, Array]:
    schema, _ = estimator._describe_chunks(lambda: pieces)
    return schema, np.concatenate([schema.read(piece, estimator) for piece in pieces])

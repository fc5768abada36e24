"""The caller's rows, as the arrays that the crate takes."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from . import _core, _tables
from ._jobs import Job

Array = NDArray[np.floating[Any]]
Source = Callable[[], Iterable[Any]]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def to_array(X: Any, estimator: BaseEstimator, least_rows: int = 0) -> Array:
    """Numbers in two dimensions. An array of floats is not copied, and the crate checks its cells."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in _FLOATS or not X.shape[1] or len(X) < least_rows:
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        is_narrow = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.dtype.itemsize <= 2
        X = check_array(
            X,
            dtype=np.float32 if is_narrow else list(_FLOATS),
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
            estimator=estimator,
            input_name="X",
        )
    return X


def to_source(chunks: Source | Iterable[Any]) -> Source:
    if callable(chunks):
        return chunks
    if isinstance(chunks, Iterator):
        raise TypeError("chunks are read several times, so give a function that returns the iterator")
    return lambda: chunks


def _sort_out(X: Any) -> tuple[Any, _tables.Library | None]:
    """`X`, read if it is a stream of Arrow's, and the library whose table it is."""
    if hasattr(X, "__dask_graph__"):
        raise TypeError("this would gather a Dask collection in memory; give it to `layerwise.dask` instead")
    library = _tables.library_of(X)
    return _tables.to_arrow(X) if library == "pyarrow" else X, library


def _feature_names(table: Any) -> list[str] | None:
    labels = _tables.labels_of(table)
    if all(isinstance(label, str) for label in labels):
        return [str(label) for label in labels]
    validate_data(BaseEstimator(), table, skip_check_array=True)  # It refuses a mixture.
    return None


@dataclass(frozen=True)
class Schema:
    """What the training rows were like, and so how later ones are read."""

    width: int
    # scikit-learn's feature names.
    names: list[str] | None = None
    # The crate's description of a table.
    columns: _core.Columns | None = None
    has_categories: bool = False
    library: _tables.Library = "pyarrow"

    @classmethod
    def of_columns(cls, columns: _core.Columns, names: list[str] | None, library: _tables.Library = "pyarrow") -> Self:
        return cls(len(columns.names), names, columns, columns.has_categories, library)

    @classmethod
    def describe(cls, X: Any, estimator: BaseEstimator, least_rows: int) -> tuple[Self, Array]:
        """The schema of some training rows, and their cells."""
        X, library = _sort_out(X)
        if library is None:
            x = to_array(X, estimator, least_rows)
            return cls(x.shape[1]), x
        names = _feature_names(X)
        if _tables.is_plain(X, "f"):
            x = to_array(X.to_numpy(), estimator, least_rows)
            return cls(x.shape[1], names, _core.Columns.numbers(names) if names else None, False, library), x
        columns, x = _core.Columns.from_arrow(_tables.to_batch(X))
        return cls.of_columns(columns, names, library), to_array(x, estimator, least_rows)

    @classmethod
    def describe_both(cls, X: Any, others: Any, estimator: BaseEstimator) -> tuple[Self, Array, Array]:
        """The schema of some training rows and any `others`, which may have further levels, and the cells of each."""
        if others is None:
            schema, x = cls.describe(X, estimator, 1)
            return schema, x, x[:0]
        schema, x = cls.describe_chunks(lambda: (X, others), estimator)
        return schema, x, schema.read(others, estimator)

    @classmethod
    def describe_chunks(cls, source: Source, estimator: BaseEstimator) -> tuple[Self, Array]:
        """The schema of all chunks, and the cells of the first. Tables are all read, to find their levels."""
        first, library = _sort_out(next(iter(source()), np.empty((0, 1))))
        if library is None or _tables.is_plain(first, "f") and first.notna().any().all():
            return cls.describe(first, estimator, 0)
        job = Job()
        batches = job.source(lambda: map(_tables.to_batch, source()))
        columns = job.run(lambda interrupt: _core.Columns.from_arrow_chunks(batches, interrupt))
        schema = cls.of_columns(columns, _feature_names(first), library)
        return schema, schema.read(first, estimator)

    def read(self, X: Any, estimator: BaseEstimator) -> Array:
        """The cells of later rows. Their columns are checked as scikit-learn does."""
        library = None
        if type(X) is not np.ndarray:
            X, library = _sort_out(X)
        if library is None:
            # An array has a category's values, as a table does, and not their indices.
            X = check_array(X, dtype=None, ensure_all_finite=False) if self.has_categories else to_array(X, estimator)
        if X.shape[1] != self.width or not _are_same(self.names, _feature_names(X) if library else None):
            validate_data(self.describe_in(copy(estimator)), X, reset=False, skip_check_array=True)
        if not self.has_categories and (library is None or _tables.is_plain(X, "iuf")):
            return to_array(X.to_numpy(), estimator) if library else X
        columns = self.columns or _core.Columns.numbers([f"x{j}" for j in range(self.width)])
        return columns.read_arrow(_tables.to_batch(X, columns.names))

    def write(self, x: Array, like: Any = None) -> Any:
        """Rows as a table if they have categories, and otherwise as they are."""
        if self.columns is None or not self.has_categories:
            return x
        table = _tables.to_batch(self.columns.to_arrow(x), self.names)
        return _tables.convert(table, _tables.library_of(like) or self.library, like)

    def describe_in(self, estimator: BaseEstimator) -> BaseEstimator:
        """Gives an `estimator` scikit-learn's attributes for these columns."""
        estimator.n_features_in_ = self.width
        vars(estimator).pop("feature_names_in_", None)
        if self.names is not None:
            estimator.feature_names_in_ = np.asarray(self.names, dtype=object)
        return estimator


def _are_same(names: list[str] | None, others: list[str] | None) -> bool:
    """A model file keeps names without the spaces around them."""
    return names == others or bool(names and others and [*map(str.strip, names)] == [*map(str.strip, others)])

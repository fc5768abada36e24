"""Labels of any type and targets, as the numbers that the crate takes. A gap marks a row without an answer."""

from ast import literal_eval
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d

from . import _core, _tables

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Classes:
    """The distinct labels, and the crate's number for each."""

    labels: NDArray[Any]
    numbers: NDArray[np.uintp]
    # What a model file calls them, unless they are the numbers themselves.
    names: list[str] | None

    @classmethod
    def find(cls, ys: Iterable[Any]) -> Self:
        found = {label for y in ys for label in distinct_labels(y)}
        if len(found) < 2:
            problem = f"one class, {found.pop()}" if found else "no labels"
            raise ValueError(f"y has {problem}, but a classifier needs at least two classes")
        try:
            labels = _to_array(sorted(found))
        except TypeError:
            labels = _to_array(sorted(found, key=repr))
        if labels.dtype.kind in "iu" and labels[0] >= 0:
            return cls(labels, labels.astype(np.uintp), None)
        return cls(labels, np.arange(len(labels), dtype=np.uintp), [str(label) for label in labels])

    @classmethod
    def of(cls, model: _core.Classifier) -> Self:
        numbers, names = np.array(model.classes, dtype=np.uintp), model.class_names
        return cls(_parse(names) if names else _to_array(model.classes), numbers, names or None)

    def number_of(self, label: Any) -> int:
        if label not in self._numbers:
            raise ValueError(f"the label {label} is not one of the classes {self.labels.tolist()}")
        return self._numbers[label]

    def encode(self, y: Any) -> tuple[NDArray[np.uintp], Mask]:
        """The number of each label that is known, and which rows have those."""
        labels, known = _known_labels(y)
        distinct, places = (labels, ...) if labels.dtype == object else np.unique(labels, return_inverse=True)
        return np.fromiter(map(self.number_of, distinct), np.uintp, len(distinct))[places], known

    def decode(self, numbers: NDArray[np.uintp]) -> NDArray[Any]:
        if self.names is None:
            return numbers.astype(self.labels.dtype)
        return self.labels[np.searchsorted(self.numbers, numbers)]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return dict(zip(self.labels, self.numbers.tolist()))


def distinct_labels(y: Any) -> list[Any]:
    labels, _ = _known_labels(y)
    distinct = list(set(labels) if labels.dtype == object else np.unique(labels))
    for label in distinct:
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            raise ValueError(f"Unknown label type: continuous. y holds {label}; to predict numbers, use Regressor")
    return distinct


def _known_labels(y: Any) -> tuple[NDArray[Any], Mask]:
    # NumPy would turn whole numbers with gaps into floats, and a NaN among text into "nan".
    if _tables.has_nulls(y):
        y = y.to_pylist() if hasattr(y, "to_pylist") else list(y)
    if isinstance(y, list | tuple) and not any(isinstance(label, list | np.ndarray) for label in y[:1]):
        y = np.fromiter(y, dtype=object, count=len(y))
    y = np.asarray(y)
    labels = y if y.ndim == 1 else column_or_1d(y, warn=True)
    known = ~np.fromiter(map(_is_gap, labels), bool, len(labels)) if labels.dtype == object else labels == labels
    return labels if known.all() else labels[known], known


def _is_gap(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA is neither true nor false.
        return True


def _to_array(labels: list[Any]) -> NDArray[Any]:
    """In NumPy's type for them, if they are all of one that it has."""
    kinds = {type(label) for label in labels}
    if len(kinds) == 1 and (kinds <= {bool, int, float} or isinstance(labels[0], np.generic)):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def _parse(names: list[str]) -> NDArray[Any]:
    """The labels that were saved under these `names`. Plain digits are text, since such numbers need no names."""
    with suppress(ValueError, SyntaxError, TypeError):
        labels = np.array([literal_eval(name[:30]) for name in names])
        if labels.dtype.kind in "bif" and [*map(str, labels)] == names and not all(map(str.isdigit, names)):
            return labels
    return np.array(names, dtype=object)


@dataclass(frozen=True)
class Targets:
    """What a regressor predicts."""

    names: list[str] | None
    # Whether `y` had one dimension.
    is_flat: bool

    @classmethod
    def find(cls, ys: Iterable[Any]) -> Self:
        y: Any = next(iter(ys), ())
        names: list[Any] = _tables.labels_of(y) if _tables.library_of(y) else [getattr(y, "name", None)]
        return cls(names if all(isinstance(name, str) and name for name in names) else None, np.asarray(y).ndim == 1)

    @classmethod
    def of(cls, model: _core.Regressor) -> Self:
        names = model.targets.names
        return cls(names if any(names) else None, len(names) == 1)

    def encode(self, y: Any) -> tuple[NDArray[np.float64], Mask]:
        """The targets, rows by columns, of the rows that have any, and which rows those are."""
        y = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", ensure_min_samples=0, input_name="y"
        )
        targets = y[:, np.newaxis] if y.ndim == 1 else y
        known = ~np.isnan(targets).all(axis=1)
        return targets if known.all() else targets[known], known

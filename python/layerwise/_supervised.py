"""The estimators that pre-train on all rows, and then fine-tune on those with answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from . import _core
from ._answers import Classes, Targets, distinct_labels
from ._base import Network, Noise
from ._encoders import Autoencoder, Pretrainer
from ._inputs import Array, Schema, Source, to_source
from ._jobs import Job

Predictor = TypeVar("Predictor", bound=_core.Classifier | _core.Regressor)
Coding = TypeVar("Coding", bound=Classes | Targets)
# What fine-tuning starts from.
Base: TypeAlias = "Pretrainer | Autoencoder | Supervised[Any, Any]"

# The parameters that the default pretrainer takes over.
_SHARED = "hidden_layer_sizes image_shape allow_missing scaling precision device random_state n_jobs verbose callback"
# The unlabelled rows of chunks are sampled down to this many cells for fine-tuning.
_POOL_CELLS = 1 << 23


class Rows(NamedTuple):
    """Rows with their answers and any weights, and the rows that had no answer."""

    x: Array
    answers: NDArray[Any]
    weights: NDArray[np.float64] | None
    unlabelled: Array

    @classmethod
    def separate(cls, coding: Classes | Targets, x: Array, y: Any, weights: Any = None) -> Self:
        answers, known = coding.encode(y)
        if weights is not None:
            weights = np.full(len(x), weights) if np.isscalar(weights) else weights
            weights = check_array(weights, dtype=np.float64, ensure_2d=False, ensure_min_samples=0)
            if weights.ndim != 1:
                raise ValueError(f"sample_weight has the shape {weights.shape}, but must have one dimension")
        check_consistent_length(x, known, weights)
        if known.all():
            return cls(x, answers, weights, x[:0])
        return cls(x[known], answers, None if weights is None else weights[known], x[~known])

    def as_chunk(self, dtype: np.dtype[Any]) -> tuple[Array, NDArray[Any], NDArray[np.float64]]:
        weights = np.ones(len(self.x)) if self.weights is None else self.weights
        return self.x.astype(dtype, copy=False), self.answers, weights


def _join(first: Array, second: Array) -> Array:
    return first if not len(second) else second if not len(first) else np.concatenate([first, second])


@dataclass(eq=False, repr=False)
class Supervised(Network[Predictor], Generic[Predictor, Coding]):
    hidden_layer_sizes: Sequence[int] | None = None
    _: KW_ONLY
    image_shape: Sequence[int] | None = None
    shifts: int | None = None
    pretrainer: Pretrainer | Autoencoder | FrozenEstimator | None = None
    freeze: int = 0
    noise: Noise | None = None
    allow_missing: bool | None = None
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Pre-trains on all rows, and fine-tunes.

        Rows whose `y` is `None` or NaN, and those of the array or table `unlabelled`, teach it without answers.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        base = self._base()
        if base.__sklearn_is_fitted__():
            schema, x = base._schema, base._read(X)
            others = x[:0] if unlabelled is None else base._read(unlabelled)
        else:
            schema, x, others = Schema.describe_both(X, unlabelled, self)
        coding = self._coding if self._start() else self._find_coding([y])
        rows = Rows.separate(coding, x, y, sample_weight)
        if rows.weights is not None and not rows.weights.any():
            raise ValueError("every sample weight is zero")
        if not isinstance(base, Supervised) and not base.__sklearn_is_fitted__():
            base._fit_rows(schema, _join(x, others))

        job = Job()
        pool = _join(rows.unlabelled, others)
        tuner = self._tuner(base, coding, pool, job, rows.x, rows.answers, pool)
        model = job.run(lambda interrupt: tuner.fit(rows.x, rows.answers, rows.weights, interrupt))
        return self._finish(model, base, coding)

    def fit_chunks(self, chunks: Source | Iterable[Any], *, unlabelled: Source | Iterable[Any] | None = None) -> Self:
        """Fits to more rows than memory holds, in any order.

        `chunks` is a function that returns an iterable of `(X, y)` or `(X, y, sample_weight)`, or a collection of
        those. It is read several times, and must give the same rows each time. `unlabelled` gives only each `X`.
        """
        source, more, base = to_source(chunks), to_source(() if unlabelled is None else unlabelled), self._base()

        def labelled() -> Iterator[tuple[Any, ...]]:
            for chunk in source():
                if not isinstance(chunk, tuple) or len(chunk) not in (2, 3):
                    raise TypeError("each chunk must be a tuple (X, y) or (X, y, sample_weight)")
                yield chunk

        coding = self._coding if self._start() else self._find_coding(chunk[1] for chunk in labelled())
        if not base.__sklearn_is_fitted__():
            base.fit_chunks(lambda: chain((chunk[0] for chunk in labelled()), more()))

        def rows() -> Iterator[Rows]:
            return (Rows.separate(coding, base._read(X), *answers) for X, *answers in labelled())

        def others() -> Iterator[Array]:
            parts = chain((part.unlabelled for part in rows()), map(base._read, more()))
            return (part.astype(np.float64, copy=False) for part in parts if len(part))

        job, pool = Job(), None
        if next(others(), None) is not None:
            pool = job.run(lambda interrupt: _core.sample_rows(job.source(others), self._pool_rows(base), interrupt))
        return self._tune_chunks(base, coding, rows, pool)

    def _tune_chunks(self, base: Base, coding: Coding, rows: Callable[[], Iterator[Rows]], pool: Array | None) -> Self:
        job, dtype = Job(), next((part.x.dtype for part in rows()), np.dtype(np.float64))
        tuner, read = (
            self._tuner(base, coding, pool, job),
            job.source(lambda: (part.as_chunk(dtype) for part in rows())),
        )
        single, classifies = dtype == np.float32, isinstance(coding, Classes)
        return self._finish(
            job.run(lambda interrupt: tuner.fit_chunks(read, single, classifies, interrupt)), base, coding
        )

    @staticmethod
    def _pool_rows(base: Base) -> int:
        return max(_POOL_CELLS // base._schema.width, 1)

    def _base(self) -> Base:
        """What fine-tuning starts from, which may have yet to be fitted."""
        if self._start():
            return self
        if self.pretrainer is None:
            return Pretrainer(**{name: getattr(self, name) for name in _SHARED.split()})
        if self.hidden_layer_sizes is not None or self.image_shape is not None:
            raise ValueError("a pretrainer has its own layers, so hidden_layer_sizes and image_shape must be None")
        is_frozen = isinstance(self.pretrainer, FrozenEstimator)
        base = self.pretrainer.estimator if is_frozen else self.pretrainer
        if not isinstance(base, Pretrainer | Autoencoder):
            raise ValueError(f"pretrainer is {base!r}, but must be a Pretrainer or an Autoencoder")
        if is_frozen:
            check_is_fitted(base)
        return base if is_frozen else clone(base)

    def _tuner(self, base: Base, coding: Coding, pool: Array | None, job: Job, *arrays: Array) -> _core.FineTuner:
        options = {**self._options(base._schema, job, *arrays), **self._answer_options(coding), "columns": None}
        start = base._fitted() if isinstance(base, Supervised) else base._stack()
        return _core.FineTuner(start, options, pool if pool is not None and len(pool) else None)

    def _finish(self, model: Predictor, base: Base, coding: Coding) -> Self:
        self._coding: Coding = coding
        if base is not self:
            self.pretrainer_ = base
        return self._adopt(model, base._schema)

    @staticmethod
    def _summarise(y: Any) -> Any:
        """As little of `y` as `_find_coding` needs."""
        raise NotImplementedError

    def _find_coding(self, ys: Iterable[Any]) -> Coding:
        raise NotImplementedError

    def _answer_options(self, coding: Coding) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Supervised[_core.Classifier, Classes]):
    """Predicts labels of any type, even from few. Held-out rows choose its settings and calibrate it.

    Parameters
    ----------
    hidden_layer_sizes : The units in each dense layer. By default an ensemble is chosen for a table.
    image_shape : (height, width, channels), if each row is an image in that order. A signal has height 1.
    shifts : The most pixels by which training images are moved. By default held-out rows choose it.
    pretrainer : Your own `Pretrainer` or `Autoencoder`. Wrap a fitted one in `FrozenEstimator` to use it as it is.
        Without one, `epochs` and the other options of training apply to fine-tuning alone.
    freeze : The first layers that fine-tuning leaves as they are.
    noise : Corrupts the labelled rows, such as `("gaussian", 0.1)`. By default held-out rows choose it.
    class_weight : "balanced", or a weight for some labels.
    allow_missing : Whether NaN marks a gap. By default it does, unless the training data is an array without any.
    warm_start : Whether `fit` continues from the fitted model, whose layers and classes it keeps.
    """

    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    _model_type = _core.Classifier

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable label."""
        numbers = self._fitted().predict(self._read(X))
        return self._coding.decode(numbers)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`."""
        return self._fitted().probabilities(self._read(X))

    _summarise = staticmethod(distinct_labels)

    def _find_coding(self, ys: Iterable[Any]) -> Classes:
        return Classes.find(ys)

    def _answer_options(self, coding: Classes) -> dict[str, Any]:
        options: dict[str, Any] = {"class_names": None if self._start() else coding.names}
        if isinstance(self.class_weight, Mapping):
            options["class_weights"] = [
                (coding.number_of(label), weight) for label, weight in self.class_weight.items()
            ]
        elif self.class_weight not in (None, "balanced"):
            raise ValueError(f'class_weight is {self.class_weight!r}, but must be "balanced" or a dictionary')
        return {**options, "balanced": self.class_weight == "balanced"}

    def _open(self, model: _core.Classifier) -> Self:
        self._coding = Classes.of(model)
        return super()._open(model)

    def _adopt(self, model: _core.Classifier, schema: Schema) -> Self:
        self.classes_ = self._coding.labels
        return super()._adopt(model, schema)


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, Supervised[_core.Regressor, Targets]):
    """Predicts one number or several. Held-out rows choose its settings.

    Parameters
    ----------
    hidden_layer_sizes : The units in each dense layer. By default an ensemble is chosen for a table.
    image_shape : (height, width, channels), if each row is an image in that order. A signal has height 1.
    shifts : The most pixels by which training images are moved. By default held-out rows choose it.
    pretrainer : Your own `Pretrainer` or `Autoencoder`. Wrap a fitted one in `FrozenEstimator` to use it as it is.
        Without one, `epochs` and the other options of training apply to fine-tuning alone.
    freeze : The first layers that fine-tuning leaves as they are.
    noise : Corrupts the labelled rows, such as `("gaussian", 0.1)`. By default held-out rows choose it.
    allow_missing : Whether NaN marks a gap. By default it does, unless the training data is an array without any.
    warm_start : Whether `fit` continues from the fitted model, whose layers it keeps.
    """

    _model_type = _core.Regressor

    def predict(self, X: Any) -> Array:
        """Each row's targets, with as many dimensions as `y` had."""
        predictions = self._fitted().predict(self._read(X))
        return predictions[:, 0] if self._coding.is_flat else predictions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @staticmethod
    def _summarise(y: Any) -> Any:
        return y[:0]

    def _find_coding(self, ys: Iterable[Any]) -> Targets:
        return Targets.find(ys)

    def _answer_options(self, coding: Targets) -> dict[str, Any]:
        return {"target_names": coding.names}

    def _open(self, model: _core.Regressor) -> Self:
        self._coding = Targets.of(model)
        return super()._open(model)

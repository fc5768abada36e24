"""What the estimators share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from joblib import cpu_count
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._inputs import Array, Schema, Source, to_source
from ._jobs import Job

Model = TypeVar("Model", bound="_core.Model")
NetworkModel = TypeVar("NetworkModel", bound="_core.Network")
Noise = tuple[Literal["gaussian", "masking", "salt_and_pepper", "swap"], float]
Seed = int | np.random.RandomState | None


class Epoch(NamedTuple):
    """What a `callback` is told after each epoch."""

    stage: str
    epoch: int
    epochs: int
    error: float
    validation_error: float | None


def draw_seed(random_state: Seed) -> int:
    """A whole number is the crate's seed itself, so that Rust and Python give the same model."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


# A dataclass writes the `__init__` that scikit-learn asks for: one that only stores each parameter.
@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator, Generic[Model]):
    """Holds one of the crate's models, and reads rows for it."""

    n_jobs: int | None = None

    _model_type: ClassVar[type]
    _least_rows: ClassVar[int] = 1

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model, without the parameters, to a file that Rust and `load` read."""
        self._fitted().save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The fitted estimator in a model file, with default parameters."""
        model = _core.load(path)
        if not isinstance(model, cls._model_type):
            found, expected = type(model).__name__, cls._model_type.__name__
            raise ValueError(f"cannot load {path}: it holds a model of type {found}, not {expected}")
        return cls()._open(model)

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Writes the model as an ONNX graph, for rows of `float32`."""
        self._fitted().export_onnx(path)

    def summary(self) -> str:
        """The model's layers, how its training went, and any columns that are worth a look."""
        return str(self._fitted())

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        # A model's limit on its threads is not pickled.
        return {name: None if name == "_model_jobs" else value for name, value in super().__getstate__().items()}

    def _open(self, model: Any) -> Self:
        """Takes on a model from a file."""
        return self._adopt(model, Schema(model.inputs))

    def _adopt(self, model: Model, schema: Schema) -> Self:
        """Becomes fitted. Until now a fit has changed nothing, so one that fails leaves the earlier model."""
        self._model: Model = model if self.n_jobs is None else model.with_threads(self._threads())
        self._model_jobs, self._schema = self.n_jobs, schema
        return schema.describe_in(self)

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._model_jobs != self.n_jobs:
            self._model, self._model_jobs = self._model.with_threads(self._threads()), self.n_jobs
        return self._model

    def _read(self, X: Any) -> Array:
        return self._schema.read(X, self)

    def _threads(self) -> int | None:
        if self.n_jobs is None:
            return None
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise ValueError(f"n_jobs is {self.n_jobs!r}, but must be None or a whole number other than 0")
        return self.n_jobs if self.n_jobs > 0 else max(cpu_count() + 1 + self.n_jobs, 1)

    def _start(self) -> Model | None:
        """The model that the next fit continues from."""
        return self._model if getattr(self, "warm_start", False) and self.__sklearn_is_fitted__() else None

    def _describe(self, X: Any) -> tuple[Schema, Array]:
        return (self._schema, self._read(X)) if self._start() else Schema.describe(X, self, self._least_rows)

    def _describe_chunks(self, source: Source) -> tuple[Schema, Array]:
        if self._start():
            return self._schema, self._read(next(iter(source()), np.empty((0, self._schema.width))))
        return Schema.describe_chunks(source, self)

    def _options(self, schema: Schema, job: Job, *arrays: Array) -> dict[str, Any]:
        """What the crate is configured by. The `arrays` are all of the training data, unless there are none."""
        return {**vars(self), "threads": self._threads()}


@dataclass(eq=False, repr=False, kw_only=True)
class Network(Estimator[NetworkModel]):
    """An estimator that trains a network. A parameter that is `None` takes the method's default.

    Parameters
    ----------
    epochs : Exactly this many in each stage. By default the budget follows the number of rows.
    batch_size : The rows in a step.
    learning_rate : The peak rate of a layer of 256 inputs, or the rate of your own `optimizer`.
    optimizer, momentum, schedule : Replace the default Adam and its linear schedule.
    weight_decay, weight_elimination : Add λ Σ w², or λ Σ w² / (1 + w²), to the error.
    dropout : The probability with which a hidden unit is silenced.
    hold_out : The share of the rows that is kept to choose the best epoch.
    patience : Stops a stage after this many epochs without improvement.
    scaling : How columns are scaled inside the model. The default is "robust".
    precision : "mixed" multiplies in bfloat16 where the processor can.
    device : Where it trains. "gpu" needs a package that was built with that feature.
    random_state : The seed. The same one gives the same model at any `n_jobs`.
    n_jobs : The most threads. By default there is one for each core.
    verbose : Shows a progress bar, if standard error is a terminal.
    callback : Is given each `Epoch`, and may return `True` to end pre-training or fine-tuning where it stands.
    """

    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] | None = None
    momentum: float | None = None
    schedule: Literal["constant", "linear", "cosine"] | None = None
    weight_decay: float | None = None
    weight_elimination: float | None = None
    dropout: float | None = None
    hold_out: float | None = None
    patience: int | None = None
    scaling: Literal["robust", "standard", "none"] | None = None
    precision: Literal["single", "mixed"] = "single"
    device: Literal["cpu", "gpu"] = "cpu"
    random_state: Seed = 0
    verbose: bool = False
    callback: Callable[[Epoch], bool | None] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "_model_type" in vars(cls) and cls.__doc__ and Network.__doc__:
            cls.__doc__ = cls.__doc__.rstrip() + Network.__doc__.partition("----------")[2]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "allow_missing", None) is not False
        return tags

    def _open(self, model: Any) -> Self:
        names = model.columns.names
        return self._adopt(model, Schema.of_columns(model.columns, names) if any(names) else Schema(model.inputs))

    def _adopt(self, model: NetworkModel, schema: Schema) -> Self:
        self.history_ = model.history
        return super()._adopt(model, schema)

    def _options(self, schema: Schema, job: Job, *arrays: Array) -> dict[str, Any]:
        options = super()._options(schema, job)
        options.update(seed=draw_seed(self.random_state), columns=None if self._start() else schema.columns)
        if options.get("allow_missing") is None and (not arrays or any(np.isnan(x.min(initial=0)) for x in arrays)):
            options["allow_missing"] = True
        if (callback := self.callback) is not None:
            options["callback"] = lambda *epoch: job.call(lambda: callback(Epoch(*epoch)))
        return options


class Unsupervised(Estimator[Model]):
    """An estimator that needs no labels."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fits to the rows of an array or a table. `y` is ignored."""
        return self._fit_rows(*self._describe(X))

    def fit_chunks(self, chunks: Source | Iterable[Any]) -> Self:
        """Fits to more rows than memory holds, in any order.

        `chunks` is a function that returns an iterable of arrays or tables, or a collection of them. It is read
        several times, and must give the same rows each time.
        """
        source = to_source(chunks)
        return self._fit_source(source, *self._describe_chunks(source))

    def _fit_rows(self, schema: Schema, x: Array) -> Self:
        job = Job()
        trainer = self._trainer(self._options(schema, job, x), x.shape)
        return self._adopt(job.run(lambda interrupt: trainer.fit(x, interrupt)), schema)

    def _fit_source(self, source: Source, schema: Schema, first: Array) -> Self:
        job, dtype = Job(), first.dtype
        rows = job.source(lambda: (schema.read(chunk, self).astype(dtype, copy=False) for chunk in source()))
        trainer = self._trainer(self._options(schema, job), (schema.width, schema.width))
        return self._adopt(job.run(lambda interrupt: trainer.fit_chunks(rows, dtype == np.float32, interrupt)), schema)

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        """The crate's configuration, for at least as many rows and just as many columns as in `shape`."""
        raise NotImplementedError

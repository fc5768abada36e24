from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.floating[Any]]
_Doubles = NDArray[np.float64]
_Options = dict[str, Any]
_Path = str | PathLike[str]
_Source = Callable[[], Iterator[Any]]

VERSION: str

def load(path: _Path) -> Any: ...
def from_bytes(bytes: bytes) -> Model: ...
def sample_rows(source: _Source, rows: int, interrupt: Interrupt) -> _Doubles: ...

@final
class Interrupt:
    def trigger(self) -> None: ...

@final
class Columns:
    names: list[str]
    has_categories: bool
    @staticmethod
    def numbers(names: list[str]) -> Columns: ...
    @staticmethod
    def from_arrow(batch: Any) -> tuple[Columns, _Doubles]: ...
    @staticmethod
    def from_arrow_chunks(source: _Source, interrupt: Interrupt) -> Columns: ...
    def read_arrow(self, batch: Any) -> _Doubles: ...
    def to_arrow(self, x: _Array) -> Any: ...
    def gaps(self, x: _Array) -> NDArray[np.bool_]: ...

@final
class Trainer:
    @staticmethod
    def pretrainer(options: _Options, inputs: int, start: Stack | None) -> Trainer: ...
    @staticmethod
    def autoencoder(options: _Options, inputs: int, start: AutoencoderModel | None) -> Trainer: ...
    @staticmethod
    def pca(options: _Options, most: int) -> Trainer: ...
    @staticmethod
    def detector(options: _Options) -> Trainer: ...
    @staticmethod
    def imputer(options: _Options) -> Trainer: ...
    def fit(self, x: _Array, interrupt: Interrupt) -> Any: ...
    def fit_chunks(self, source: _Source, single: bool, interrupt: Interrupt) -> Any: ...
    def fit_moments(self, moments: Moments, interrupt: Interrupt) -> PcaModel: ...
    def fit_leg(self, relay: Relay, sample: _Array, part: _Array) -> tuple[Relay, Any]: ...

@final
class FineTuner:
    def __new__(cls, start: Stack | Classifier | Regressor, options: _Options, pool: _Array | None) -> Self: ...
    def fit(self, x: _Array, answers: NDArray[Any], weights: _Doubles | None, interrupt: Interrupt) -> Any: ...
    def fit_chunks(self, source: _Source, single: bool, classifies: bool, interrupt: Interrupt) -> Any: ...

@final
class Moments:
    rows: int
    @staticmethod
    def of(x: _Array, threads: int | None) -> Moments: ...
    def merge(self, other: Moments) -> Moments: ...

@final
class Relay:
    next_part: int
    @staticmethod
    def over(rows: list[int]) -> Relay: ...

@type_check_only
class Record(TypedDict):
    stage: str
    errors: list[float]
    validation_errors: list[float]
    baseline: float
    kept_epoch: int
    stop: str
    held_out_error: float | None
    used_unlabelled: bool | None

@type_check_only
class Model:
    inputs: int
    def with_threads(self, threads: int | None) -> Self: ...
    def save(self, path: _Path) -> None: ...
    def export_onnx(self, path: _Path) -> None: ...

@type_check_only
class Network(Model):
    columns: Columns
    history: list[Record]

@type_check_only
class Encoder(Model):
    outputs: int
    def encode(self, x: _Array) -> _Array: ...

@type_check_only
class Decoder(Encoder):
    def decode(self, x: _Array) -> _Array: ...
    def reconstruct(self, x: _Array) -> _Array: ...
    def errors(self, x: _Array) -> _Array: ...

@final
class Stack(Encoder, Network): ...

@final
class AutoencoderModel(Decoder, Network):
    def to_stack(self) -> Stack: ...

@final
class PcaModel(Decoder):
    components: _Doubles
    explained_variance: _Doubles
    explained_variance_ratio: _Doubles
    mean: _Doubles
    scale: _Doubles
    rows: int
    is_whitened: bool
    is_standardized: bool

@final
class Classifier(Network):
    classes: list[int]
    class_names: list[str]
    def predict(self, x: _Array) -> NDArray[np.uintp]: ...
    def probabilities(self, x: _Array) -> _Array: ...

@final
class Regressor(Network):
    targets: Columns
    def predict(self, x: _Array) -> _Array: ...

@final
class OutlierModel(Network):
    threshold: float
    false_alarm_rate: float
    def scores(self, x: _Array) -> _Array: ...
    def p_values(self, x: _Array) -> _Array: ...
    def contributions(self, x: _Array) -> _Array: ...
    def with_false_alarm_rate(self, rate: float) -> OutlierModel: ...
    def recalibrate(self, x: _Array) -> OutlierModel: ...

@final
class ImputerModel(Network):
    def impute(self, x: _Array) -> _Array: ...
    def draws(self, x: _Array, count: int, seed: int) -> list[_Array]: ...

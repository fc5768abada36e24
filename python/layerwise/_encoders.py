"""The transformers that turn rows into codes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from . import _core, _tables
from ._base import Network, Noise, Unsupervised
from ._inputs import Array, Schema, Source, to_array

Activation = Literal["tanh", "relu", "logistic", "identity"]
Sparsity = (
    tuple[Literal["none"]] | tuple[Literal["l1", "top_k", "lifetime"], float] | tuple[Literal["kl"], float, float]
)
Encoding = TypeVar("Encoding", bound="_core.Encoder")
Decoding = TypeVar("Decoding", bound="_core.Decoder")


class Local(NamedTuple):
    """A local (convolutional) layer, with `units` on every `patch`. Each size is (height, width)."""

    units: int
    patch: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    pool: tuple[int, int] = (1, 1)
    # By default pools do not overlap.
    pool_stride: tuple[int, int] | None = None
    pooling: Literal["max", "mean"] = "max"


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Unsupervised[Encoding]):
    def transform(self, X: Any) -> Array:
        """Each row's code."""
        return self._fitted().encode(self._read(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _adopt(self, model: Encoding, schema: Schema) -> Self:
        self.n_components_ = self._n_features_out = model.outputs
        return super()._adopt(model, schema)


class Decoder(Encoder[Decoding]):
    def inverse_transform(self, X: Any) -> Any:
        """The rows that some codes stand for: an array, or a table if there are categories."""
        rows = self._fitted().decode(to_array(X, self))
        return self._schema.write(rows, X)

    def reconstruct(self, X: Any) -> Any:
        """Each row, encoded and decoded again."""
        rows = self._fitted().reconstruct(self._read(X))
        return self._schema.write(rows, X)

    def reconstruction_errors(self, X: Any) -> Array:
        """Each row's squared distance from its reconstruction, in the units of the data."""
        return self._fitted().errors(self._read(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The negative of the mean reconstruction error, so that higher is better."""
        return -float(self.reconstruction_errors(X).mean(dtype=np.float64))


@dataclass(eq=False, repr=False)
class Pretrainer(Encoder[_core.Stack], Network[_core.Stack]):
    """Learns features without labels: one layer at a time, each as a denoising autoencoder.

    Parameters
    ----------
    hidden_layer_sizes : The units in each dense layer. By default the network is chosen for a table or for images.
    image_shape : (height, width, channels), if each row is an image in that order. A signal has height 1.
    local_layers : For images, your own `Local` layers in place of the chosen ones. Any dense layers follow them.
    activation : That of every layer. The default is "tanh" for given sizes without sparsity, and otherwise "relu".
    sparsity : `("l1", weight)`, `("kl", target, weight)`, `("top_k", units)`, `("lifetime", rows)` or `("none",)`.
    contractive : The weight of the penalty on how much a code changes with its input.
    noise : What each layer learns to undo, such as `("swap", 0.3)`. With `("gaussian", 0)` there is none.
    tied : Whether each decoder is its encoder, transposed.
    allow_missing : Whether NaN marks a gap. By default it does, unless the training data is an array without any.
    warm_start : Whether `fit` continues from the fitted model, whose layers it keeps.
    """

    hidden_layer_sizes: Sequence[int] | None = None
    _: KW_ONLY
    image_shape: Sequence[int] | None = None
    local_layers: Sequence[Local] | None = None
    activation: Activation | None = None
    sparsity: Sparsity | None = None
    contractive: float | None = None
    noise: Noise | None = None
    tied: bool = False
    allow_missing: bool | None = None
    warm_start: bool = False

    _model_type = _core.Stack

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        return _core.Trainer.pretrainer(options, shape[1], self._start())

    def _stack(self) -> _core.Stack:
        return self._fitted()


@dataclass(eq=False, repr=False)
class Autoencoder(Decoder[_core.AutoencoderModel], Network[_core.AutoencoderModel]):
    """Learns a short code from which a row can be rebuilt.

    Parameters
    ----------
    n_components : The length of the code. The default is half of the columns, and at most 32.
    hidden_layer_sizes : Layers before the code, which the decoder mirrors. They are pre-trained one at a time.
    activation : That of the hidden layers: by default "tanh", or what suits the sparsity. A deep one's code is linear.
    sparsity, contractive : Penalties on the code, as for `Pretrainer`. A deep one can have neither.
    noise : What it learns to undo, such as `("gaussian", 0.3)`. By default only a deep one has some.
    tied : Whether the decoder is the encoder, transposed. A deep one cannot be tied.
    bounds : The lowest and highest value of any cell, as for pixels. The output is then logistic.
    allow_missing : Whether NaN marks a gap. By default it does, unless the training data is an array without any.
    warm_start : Whether `fit` continues from the fitted model, whose layers it keeps.
    """

    n_components: int | None = None
    _: KW_ONLY
    hidden_layer_sizes: Sequence[int] = ()
    activation: Activation | None = None
    sparsity: Sparsity | None = None
    contractive: float | None = None
    noise: Noise | None = None
    tied: bool = False
    bounds: tuple[float, float] | None = None
    allow_missing: bool | None = None
    warm_start: bool = False

    _model_type = _core.AutoencoderModel

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        return _core.Trainer.autoencoder(options, shape[1], self._start())

    def _stack(self) -> _core.Stack:
        return self._fitted().to_stack()


@dataclass(eq=False, repr=False)
class PCA(Decoder[_core.PcaModel]):
    """Principal component analysis, with the attributes and the signs of scikit-learn's. It takes only numbers.

    Parameters
    ----------
    n_components : How many to keep, or as a float the share of the variance to explain. By default all.
    whiten : Whether each code is scaled to variance 1.
    standardize : Whether each column is divided by its standard deviation first.
    n_jobs : The most threads. By default there is one for each core.
    """

    n_components: int | float | None = None
    _: KW_ONLY
    whiten: bool = False
    standardize: bool = False

    _model_type = _core.PcaModel
    _least_rows = 2

    def _describe(self, X: Any) -> tuple[Schema, Array]:
        schema, x = super()._describe(X)
        return _as_numbers(schema), x

    def _describe_chunks(self, source: Source) -> tuple[Schema, Array]:
        schema, first = super()._describe_chunks(source)
        return _as_numbers(schema), first

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        return _core.Trainer.pca(options, min(shape))

    def _open(self, model: _core.PcaModel) -> Self:
        self.n_components, self.whiten, self.standardize = model.outputs, model.is_whitened, model.is_standardized
        return super()._open(model)

    def _adopt(self, model: _core.PcaModel, schema: Schema) -> Self:
        self.components_, self.mean_, self.scale_ = model.components, model.mean, model.scale
        self.explained_variance_ = model.explained_variance
        self.explained_variance_ratio_ = model.explained_variance_ratio
        self.n_samples_ = model.rows
        self.singular_values_ = np.sqrt(self.explained_variance_ * (model.rows - 1))
        return super()._adopt(model, schema)


def _as_numbers(schema: Schema) -> Schema:
    """The schema with booleans as 0 and 1. Any other category is refused."""
    if schema.columns is None or not schema.has_categories:
        return schema
    empty = _tables.to_batch(schema.columns.to_arrow(np.empty((0, schema.width))))
    for name, column in zip(empty.column_names, empty.columns):
        if hasattr(column, "dictionary") and column.dictionary.to_pylist() != ["false", "true"]:
            raise ValueError(f'column "{name}" is a category, but PCA takes only numbers; drop it, or use Autoencoder')
    return replace(schema, columns=_core.Columns.numbers(empty.column_names), has_categories=False)

"""The filler of gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from . import _core, _tables
from ._base import Network, Seed, Unsupervised, draw_seed
from ._inputs import Array


@dataclass(eq=False, repr=False, kw_only=True)
class Imputer(OneToOneFeatureMixin, TransformerMixin, Unsupervised[_core.ImputerModel], Network[_core.ImputerModel]):
    """Learns to fill gaps from the rest of their rows. The training rows may have gaps themselves.

    Parameters
    ----------
    hidden : The units in the network's hidden layer. By default they follow the number of columns.
    """

    hidden: int | None = None

    _model_type = _core.ImputerModel

    def transform(self, X: Any) -> Any:
        """A copy with each gap's best guess: an array, or if there are categories a table like `X`."""
        model, x = self._fitted(), self._read(X)
        filled = self._write(X, x, model.impute(x))
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        # scikit-learn would lose the types of another library's table.
        return _tables.convert(filled, wanted, X) if wanted != "default" and self._schema.has_categories else filled

    def draws(self, X: Any, count: int = 5, *, random_state: Seed = 0) -> list[Any]:
        """`count` copies with plausible fills, which differ as much as the gaps are uncertain."""
        model, x = self._fitted(), self._read(X)
        return [self._write(X, x, draw) for draw in model.draws(x, count, draw_seed(random_state))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _write(self, X: Any, x: Array, filled: Array) -> Any:
        columns = self._schema.columns
        if columns is None or not self._schema.has_categories:
            return filled
        table = X if _tables.library_of(X) else _tables.to_batch(np.asarray(X), columns.names)
        return _tables.fill(table, columns.gaps(x), columns.to_arrow(filled))

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        return _core.Trainer.imputer(options)

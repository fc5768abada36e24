"""The detector of atypical rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from . import _core
from ._base import Network, Unsupervised
from ._inputs import Array, Schema

# scikit-learn expects some of 300 ordinary training rows to be flagged, which at the crate's 0.01 they seldom are.
_DEFAULT_RATE = 0.05


@dataclass(eq=False, repr=False, kw_only=True)
class OutlierDetector(OutlierMixin, Unsupervised[_core.OutlierModel], Network[_core.OutlierModel]):
    """Learns what normal rows look like. As in scikit-learn, an outlier is -1 and has a low score.

    Parameters
    ----------
    false_alarm_rate : The share of normal rows that may be flagged. The default is 0.05, or more with under 19 rows.
    max_contamination : Up to this share of the training rows, at most 0.5, may be set aside as not normal.
        Unlike scikit-learn's `contamination`, it does not say how many are flagged.
    hidden : The units in each of the network's two hidden layers.
    allow_missing : Whether NaN marks a gap. By default it does, unless the training data is an array without any.
    """

    false_alarm_rate: float | None = None
    max_contamination: float = 0.0
    hidden: int | None = None
    allow_missing: bool | None = None

    _model_type = _core.OutlierModel
    _least_rows = 2

    def score_samples(self, X: Any) -> Array:
        """Each row's score, which is at most 0. Lower is stranger."""
        return -self._fitted().scores(self._read(X))

    def decision_function(self, X: Any) -> Array:
        """Each row's score less `offset_`, which is negative for an outlier."""
        return self.score_samples(X).astype(np.float64, copy=False) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int_]:
        """-1 for each outlier, and 1 for each normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def p_values(self, X: Any) -> Array:
        """For each row, the chance that a normal row is at least as strange."""
        return self._fitted().p_values(self._read(X))

    def blame(self, X: Any) -> Array:
        """What each cell adds to its row's strangeness. A row of these sums to the negative of its score."""
        return self._fitted().contributions(self._read(X))

    def recalibrate(self, X: Any) -> Self:
        """Sets the threshold anew, on normal rows that it was not trained on."""
        return self._adopt(self._fitted().recalibrate(self._read(X)), self._schema)

    def _trainer(self, options: dict[str, Any], shape: tuple[int, ...]) -> _core.Trainer:
        return _core.Trainer.detector(options)

    def _open(self, model: _core.OutlierModel) -> Self:
        self.false_alarm_rate = model.false_alarm_rate
        return super()._open(model)

    def _adopt(self, model: _core.OutlierModel, schema: Schema) -> Self:
        if self.false_alarm_rate is None:
            model = model.with_false_alarm_rate(max(_DEFAULT_RATE, model.false_alarm_rate))
        self.offset_, self.false_alarm_rate_ = -model.threshold, model.false_alarm_rate
        return super()._adopt(model, schema)

"""Autoencoders, layer-wise pre-training, fine-tuning and PCA, as scikit-learn estimators.

Each takes NumPy arrays and pandas, Polars or Arrow tables. For data on a cluster, import `layerwise.dask`.
"""

from os import PathLike

from . import _core
from ._base import Epoch
from ._encoders import PCA, Autoencoder, Local, Pretrainer
from ._imputer import Imputer
from ._outliers import OutlierDetector
from ._supervised import Classifier, Regressor

__all__ = [
    "PCA",
    "Autoencoder",
    "Classifier",
    "Epoch",
    "Imputer",
    "Local",
    "OutlierDetector",
    "Pretrainer",
    "Regressor",
    "load",
]
__version__ = _core.VERSION


def load(
    path: str | PathLike[str],
) -> PCA | Autoencoder | Classifier | Imputer | OutlierDetector | Pretrainer | Regressor:
    """The fitted estimator in a model file, which Rust or `save` wrote."""
    model = _core.load(path)
    kinds = (PCA(), Autoencoder(), Classifier(), Imputer(), OutlierDetector(), Pretrainer(), Regressor())
    return next(kind for kind in kinds if isinstance(model, kind._model_type))._open(model)

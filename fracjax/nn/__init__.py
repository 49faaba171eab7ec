"""Neural models of fractional systems, as Equinox modules, and their training."""

from ._mlp import FractionalMLP
from ._neural_fde import NeuralFDE
from ._observer.model import NARXObserver
from ._sigmoids import (
    ProportionalCaputoSigmoid,
    RLFSigmoid,
    proportional_caputo_sigmoid,
    rlf_sigmoid,
)
from ._train import train
from ._training import Training, TrainingError, TrainingWarning

__all__ = [
    "FractionalMLP",
    "NARXObserver",
    "NeuralFDE",
    "ProportionalCaputoSigmoid",
    "RLFSigmoid",
    "Training",
    "TrainingError",
    "TrainingWarning",
    "proportional_caputo_sigmoid",
    "rlf_sigmoid",
    "train",
]

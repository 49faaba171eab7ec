"""Ready systems from the literature.

Each function returns a `System`, and takes as keywords any change that `System.replace`
takes. The default of each parameter is given in brackets after its name.
"""

from ._attractors import (
    arneodo,
    chen,
    financial,
    genesio_tesi,
    liu,
    lorenz,
    lu,
    newton_leipnik,
    rabinovich_fabrikant,
    rossler,
)
from ._linear import bagley_torvik, diffusion, relaxation
from ._neurons import fitzhugh_nagumo, hindmarsh_rose, hopfield, izhikevich
from ._oscillators import brusselator, chua, duffing, van_der_pol
from ._populations import cancer, lotka_volterra, mackey_glass, sir

__all__ = [
    "arneodo",
    "bagley_torvik",
    "brusselator",
    "cancer",
    "chen",
    "chua",
    "diffusion",
    "duffing",
    "financial",
    "fitzhugh_nagumo",
    "genesio_tesi",
    "hindmarsh_rose",
    "hopfield",
    "izhikevich",
    "liu",
    "lorenz",
    "lotka_volterra",
    "lu",
    "mackey_glass",
    "newton_leipnik",
    "rabinovich_fabrikant",
    "relaxation",
    "rossler",
    "sir",
    "van_der_pol",
]

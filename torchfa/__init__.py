"""Bayesian factor analysis by Gibbs sampling, on PyTorch."""

import importlib
from types import ModuleType

from torchfa import kernels, priors, samplers, testing
from torchfa.cross_validation import cross_validate
from torchfa.fitting import fit
from torchfa.posterior import ConvergenceWarning, Posterior, Score, compare, load
from torchfa.priors import Prior, register_prior, registered_priors
from torchfa.sampler import Sampler
from torchfa.samplers import NonFiniteError, State, Step, Variable
from torchfa.simulation import Simulation, simulate

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "NonFiniteError",
    "Posterior",
    "Prior",
    "Sampler",
    "Score",
    "Simulation",
    "State",
    "Step",
    "Variable",
    "compare",
    "cross_validate",
    "fit",
    "kernels",
    "load",
    "priors",
    "register_prior",
    "registered_priors",
    "samplers",
    "simulate",
    "testing",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "report"):  # matplotlib is slow to import
        return importlib.import_module(f"torchfa.{name}")
    raise AttributeError(f"module 'torchfa' has no attribute {name!r}")

"""Bayesian factor analysis by Gibbs sampling, on PyTorch."""

from torchfa import priors, samplers, testing
from torchfa.cross_validation import cross_validate
from torchfa.fitting import fit
from torchfa.posterior import ConvergenceWarning, Posterior, Score, compare, load
from torchfa.priors import Prior, register_prior, registered_priors
from torchfa.sampler import Sampler
from torchfa.samplers import NonFiniteError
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
    "compare",
    "cross_validate",
    "fit",
    "load",
    "priors",
    "register_prior",
    "registered_priors",
    "samplers",
    "simulate",
    "testing",
]

"""The built-in priors, the class to subclass for a new one, and the registry of names."""

from torchfa.priors.base import Prior
from torchfa.priors.cusp import CUSP
from torchfa.priors.mgp import MGP
from torchfa.priors.registry import register_prior, registered_priors
from torchfa.priors.sis import SIS

__all__ = ["CUSP", "MGP", "SIS", "Prior", "register_prior", "registered_priors"]

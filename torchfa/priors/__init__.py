"""The built-in priors, the class to subclass for a new one, and the registry of names."""

from torchfa.priors.base import Prior
from torchfa.priors.beg import BeG
from torchfa.priors.cusp import CUSP
from torchfa.priors.flexmsfa import FlexMSFA
from torchfa.priors.mgp import MGP
from torchfa.priors.published_cusp import PublishedCUSP
from torchfa.priors.registry import register_prior, registered_priors
from torchfa.priors.sis import SIS

__all__ = [
    "CUSP",
    "MGP",
    "SIS",
    "BeG",
    "FlexMSFA",
    "Prior",
    "PublishedCUSP",
    "register_prior",
    "registered_priors",
]

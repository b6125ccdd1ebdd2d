"""BeG: non-negative signatures, mixed in sparse proportions that sum to one."""

from torchfa.priors.beg.prior import BeG

__all__ = ["BeG"]

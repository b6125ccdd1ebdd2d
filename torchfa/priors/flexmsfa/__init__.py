"""The flexible multi-study factor model: shared factors, and factors that only some rows have."""

from torchfa.priors.flexmsfa.prior import FlexMSFA

__all__ = ["FlexMSFA"]

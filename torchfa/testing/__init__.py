"""Checks that a sampler is right."""

from torchfa.testing.checks import check_capture, check_contract, check_prior, check_seeding
from torchfa.testing.densities import check_log_prob
from torchfa.testing.geweke import check_geweke, geweke

__all__ = [
    "check_capture",
    "check_contract",
    "check_geweke",
    "check_log_prob",
    "check_prior",
    "check_seeding",
    "geweke",
]

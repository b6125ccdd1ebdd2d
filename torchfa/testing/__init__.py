"""Checks that a sampler is right."""

from torchfa.testing.checks import check_capture, check_prior, check_seeding
from torchfa.testing.geweke import check_geweke, geweke

__all__ = ["check_capture", "check_geweke", "check_prior", "check_seeding", "geweke"]

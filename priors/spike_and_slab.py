"""A spike and slab in the style of BFRM: Carvalho et al. (2008), High-dimensional sparse factor
modeling, JASA 103.

A share density_h ~ Beta(1, 3) of column h's loadings are candidates, and a candidate is not zero
with mean probability `certainty`. The slab is N(0, 1 / slab_precision_h), with a Gamma(2, rate=0.2)
precision.
"""

import math

import torch

import torchfa
from torchfa import Variable


@torchfa.register_prior("spike_and_slab")
class SpikeAndSlab(torchfa.Prior):
    symmetry = "signed permutation"  # a rotation would fill in the zeros

    def __init__(self, n_factors=None, max_factors=None, *, certainty=0.9):
        super().__init__(n_factors, max_factors)
        self.certainty = certainty

    def variables(self, data):
        return [
            Variable("density", ("factor",), 0.1, torch.float64),
            Variable("slab_precision", ("factor",), 10.0),
        ]

    def draw_prior(self, state):
        ones = state.full(["factor"], 1.0, torch.float64)
        return {
            "density": state.random.beta(ones, 3 * ones),
            "slab_precision": state.random.gamma(2, 0.2 * ones),
        }

    def loading_precision(self, state):
        return state["slab_precision"][:, None]

    def gate_logit(self, state):
        return (self.certainty * state["density"]).logit()[:, None]

    def conditional_update(self, state):
        loadings, nonzero = state["loadings"], state["loadings"] != 0
        # A zero loading may be a candidate that missed.
        missed = state["density"].logit()[:, None] + math.log1p(-self.certainty)
        candidates = (nonzero | state.random.bernoulli(missed.expand_as(loadings))).sum(1).double()
        rate = 0.2 + loadings.square().sum(1) / 2
        return {
            "density": state.random.beta(1 + candidates, 3 + state.sizes["variable"] - candidates),
            "slab_precision": state.random.gamma(2 + nonzero.sum(1) / 2, rate),
        }

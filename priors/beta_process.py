"""A beta-process factor model, after the NPBFA that the BeG paper compares with.

loading_jh        ~ N(0, 1 / slab_precision_h) with probability density_h, and otherwise 0
density_h         ~ Beta(mass / K, (K - 1) / K), for K columns
slab_precision_h  ~ Gamma(2, rate=0.2)
"""

import torch

import torchfa
from torchfa import Variable


@torchfa.register_prior("beta_process")
class BetaProcess(torchfa.Prior):
    symmetry = "signed permutation"  # a rotation would fill in the zeros

    def __init__(self, n_factors=None, max_factors=None, *, mass=1.0):
        super().__init__(n_factors, max_factors)
        self.mass = mass

    def variables(self, data):
        return [
            Variable("density_logit", ("factor",), -2.0, torch.float64),
            Variable("slab_precision", ("factor",), 10.0),
        ]

    def density_prior(self, state):
        columns = state.full(["factor"], max(state.sizes["factor"], 2), torch.float64)
        return self.mass / columns, 1 - 1 / columns

    def draw_prior(self, state):
        return {
            "density_logit": state.random.beta_logit(*self.density_prior(state)),
            "slab_precision": state.random.gamma(2, state.full(["factor"], 0.2)),
        }

    def loading_precision(self, state):
        return state["slab_precision"][:, None]

    def gate_logit(self, state):
        return state["density_logit"][:, None]

    def conditional_update(self, state):
        (a, b), opened = self.density_prior(state), (state["loadings"] != 0).sum(1)
        closed, energy = state.sizes["variable"] - opened, state["loadings"].square().sum(1) / 2
        return {
            "density_logit": state.random.beta_logit(a + opened, b + closed),
            "slab_precision": state.random.gamma(2 + opened / 2, 0.2 + energy),
        }

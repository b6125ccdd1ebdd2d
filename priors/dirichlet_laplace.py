"""Bhattacharya, Pati, Pillai and Dunson (2015), Dirichlet-Laplace priors for optimal shrinkage.

A Dirichlet(a) split of a Gamma(m a, rate=1/2) total is m independent gammas, which leaves

    loading_jh ~ N(0, stretch_jh scale_jh^2),  stretch ~ Exp(rate=1/2),  scale ~ Gamma(a, rate=1/2)
"""

import torch

import torchfa
from torchfa import Variable
from torchfa.kernels import generalized_inverse_gaussian

ENTRIES = ("variable", "factor")


@torchfa.register_prior("dirichlet_laplace")
class DirichletLaplace(torchfa.Prior):
    def __init__(self, n_factors=None, max_factors=None, *, concentration=0.5):
        super().__init__(n_factors, max_factors)
        self.concentration = concentration

    def variables(self, data):
        return [
            Variable(name, ENTRIES, 0.1, torch.float64, stored=False)
            for name in ("scale", "stretch")
        ]

    def draw_prior(self, state):
        rate = state.full(ENTRIES, 0.5, torch.float64)
        return {
            "scale": state.random.gamma(self.concentration, rate),
            "stretch": state.random.gamma(1, rate),
        }

    def loading_precision(self, state):
        # The cap keeps products of the precision within float32.
        return (1 / (state["stretch"] * state["scale"] ** 2)).clamp(max=1e24)

    def conditional_update(self, state):
        """The scale with the stretch integrated out, and only then the stretch."""
        size = state["loadings"].double().abs().clamp(min=1e-20)
        power, ones = self.concentration - 1, torch.ones_like(size)
        scale = generalized_inverse_gaussian(state.random, power, ones, 2 * size)
        return {"scale": scale, "stretch": 1 / state.random.inverse_gaussian(scale / size, 1.0)}

    def log_prob(self, state):
        scale = state["scale"]
        return ((self.concentration - 1) * scale.log() - (scale + state["stretch"]) / 2).sum((1, 2))

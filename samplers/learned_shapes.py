"""A Metropolis step for a hyperparameter with no conjugate draw: the two shapes of the MGP."""

import torch

import torchfa
from torchfa import Step, Variable
from torchfa.kernels import random_walk
from torchfa.priors import MGP


@torchfa.register_prior("mgp_learned_shapes")
class LearnedShapes(MGP):
    """The logs of the first and the later shape are N(0.7, 0.4^2)."""

    def variables(self, data):
        names = ("log_first_shape", "log_later_shape")
        return [*super().variables(data), *(Variable(n, (), 0.7, torch.float64) for n in names)]

    def shapes(self, state):
        later = state["log_later_shape"][:, None].expand(-1, state.sizes["factor"] - 1)
        return torch.cat([state["log_first_shape"][:, None], later], 1).exp()

    def draw_prior(self, state):
        first, later = 0.7 + 0.4 * state.random.normal((2, state.chains))
        state.update({"log_first_shape": first, "log_later_shape": later})
        return super().draw_prior(state)

    scale_moves = MGP.scale_moves  # they read `shapes`, so they still hold

    def sweep(self, data, relaxation=0.0):
        return [*super().sweep(data, relaxation), Step("shapes", draw_shapes)]


def draw_shapes(state):
    logs = (state["shrinkage"] * state["shrinkage_rate"]).log()

    def walk(name, terms):
        def log_density(log_shape):
            shape = log_shape.exp()[:, None]
            return (shape * terms - shape.lgamma()).sum(1) - ((log_shape - 0.7) / 0.4) ** 2 / 2

        return random_walk(state.random, log_density, state[name], step=0.5)

    return {
        "log_first_shape": walk("log_first_shape", logs[:, :1]),
        "log_later_shape": walk("log_later_shape", logs[:, 1:]),
    }

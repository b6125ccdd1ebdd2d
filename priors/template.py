"""A prior to copy. Each column has its own precision, as in automatic relevance determination.

    loading_jh   ~ N(0, 1 / relevance_h)
    relevance_h  ~ Gamma(shape, rate)

Try it with:  torchfa fit table.csv --out results --prior priors/template.py
"""

from torch import Tensor

import torchfa
from torchfa import State, Variable


@torchfa.register_prior("ard")  # the name that fit(data, "ard") looks up
class Relevance(torchfa.Prior):
    def __init__(self, n_factors=None, max_factors=None, *, shape=1.0, rate=0.01):
        # Keep hyperparameters only, under the names of the arguments. The columns of the data are
        # standardised, so a loading is at most about 1.
        super().__init__(n_factors, max_factors)
        self.shape, self.rate = shape, rate

    def variables(self, data) -> list[Variable]:
        # Each tensor gets a chain axis in front. `fill` is the value in a newly added column.
        return [Variable("relevance", ("factor",), fill=100.0)]

    def draw_prior(self, state: State) -> dict[str, Tensor]:
        # Draw from state.random alone, so that seeds, checkpoints and CUDA graphs work.
        return {"relevance": state.random.gamma(self.shape, state.full(["factor"], self.rate))}

    def loading_precision(self, state: State) -> Tensor:
        # (chain, variable, factor), with 1 for an axis along which it is constant.
        return state["relevance"][:, None, :]

    def conditional_update(self, state: State) -> dict[str, Tensor]:
        # Return new tensors. Do not write into the state, call .item(), or branch on a tensor.
        shape = self.shape + state.sizes["variable"] / 2
        rate = self.rate + state["loadings"].square().sum(1) / 2
        return {"relevance": state.random.gamma(shape, rate)}

    def log_prob(self, state: State) -> Tensor:
        # Optional, and up to a constant. With it, check_prior can say which method is wrong.
        relevance = state["relevance"]
        return ((self.shape - 1) * relevance.log() - self.rate * relevance).sum(1)


if __name__ == "__main__":
    torchfa.testing.check_prior(Relevance())
    print(torchfa.fit(torchfa.simulate(seed=0).data, Relevance()).summary())

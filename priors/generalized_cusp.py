"""CUSP with other sticks: stick_m ~ Beta(1 - discount, alpha + m discount), as in Pitman-Yor.

A discount above 0 gives the number of factors a heavier tail.
"""

import torchfa
from torchfa.priors import PublishedCUSP


@torchfa.register_prior("generalized_cusp")
class GeneralizedCUSP(PublishedCUSP):
    def __init__(self, max_factors=None, *, alpha=3.0, discount=0.25):
        super().__init__(max_factors, alpha=alpha)
        self.discount = discount

    def stick_shapes(self, state):
        ones, alpha = super().stick_shapes(state)
        return ones - self.discount, alpha + self.discount * ones.cumsum(1)

"""The horseshoe: loading_jh ~ N(0, local_jh column_h), with squared half-Cauchy variances.

Each is an inverse gamma whose scale is itself gamma (Makalic and Schmidt, 2016).
"""

import torchfa
from torchfa import Variable


@torchfa.register_prior("horseshoe")
class Horseshoe(torchfa.Prior):
    def variables(self, data):
        return [
            Variable("local_variance", ("variable", "factor"), fill=1.0),
            Variable("column_variance", ("factor",), fill=0.01),
        ]

    def draw_prior(self, state):
        def squared_cauchy(*axes):
            return state.random.inverse_gamma(0.5, state.random.gamma(0.5, state.full(axes, 1.0)))

        return {
            "local_variance": squared_cauchy("variable", "factor"),
            "column_variance": squared_cauchy("factor"),
        }

    def loading_precision(self, state):
        return 1 / (state["local_variance"] * state["column_variance"][:, None])

    def conditional_update(self, state):
        def redraw(variance, count, energy):
            scale = state.random.gamma(1, 1 + 1 / variance)
            return state.random.inverse_gamma((1 + count) / 2, scale + energy)

        energy, column = state["loadings"].square() / 2, state["column_variance"]
        local = redraw(state["local_variance"], 1, energy / column[:, None])
        column = redraw(column, state.sizes["variable"], (energy / local).sum(1))
        return {"local_variance": local, "column_variance": column}

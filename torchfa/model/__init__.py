"""What priors share: the steps of the model `y = loadings @ scores + noise`.

Loadings are (chain, variable, factor) and scores (chain, row, factor). Steps work on their
transposes and return views of those, so that each factor is contiguous in memory.
"""

"""In warm-up, switching off a vertex that is only a mixture of the others.

A merge hands a vertex's proportions to one other vertex. Those of an inner vertex belong to
several, so with little noise no merge is ever accepted, and the count would stay too high.
"""

import math

import numpy as np
import scipy.optimize
import torch

from torchfa.priors.beg.mixtures import Mixtures
from torchfa.samplers import State, Update

_SUM_WEIGHT = 1e3  # holds a least-squares mixture to a sum of one


def prune_inner_vertex(state: State[Mixtures]) -> Update:
    """In each chain, drop the vertex that is missed least, if it does not pay for itself by BIC."""
    names = ("scores", "vertices", "factor_on", "noise_level")
    scores, vertices, on, noise = (state[name].cpu().numpy().copy() for name in names)
    points = state.data.values.cpu().numpy()
    price = points.shape[1] * math.log(len(points))
    for chain in np.flatnonzero(on.sum(1) > 1):
        candidates = [k for k in np.flatnonzero(on[chain]).tolist() if k >= state.data.known]
        without = {k: _handed_on(scores[chain], vertices[chain], on[chain], k) for k in candidates}
        misfits = {k: _misfit(points, proportions) for k, proportions in without.items()}
        affordable = _misfit(points, scores[chain]) + price * noise[chain]
        if misfits and misfits[least := min(misfits, key=misfits.__getitem__)] < affordable:
            scores[chain], on[chain, least] = without[least], False
    kept = torch.from_numpy(on).to(state.device)
    return {
        "scores": torch.from_numpy(scores).to(state.device),
        "weights": state["weights"] * kept,
        "factor_on": kept,
    }


def _handed_on(scores: np.ndarray, vertices: np.ndarray, on: np.ndarray, k: int) -> np.ndarray:
    """The proportions, with vertex k replaced by the nearest mixture of the others that are on."""
    others = on & (np.arange(len(on)) != k)
    lifted = np.c_[vertices, np.full(len(on), _SUM_WEIGHT)]
    mixture = scipy.optimize.lsq_linear(lifted[others].T, lifted[k], (0, np.inf), "bvls").x.clip(0)
    handed = scores * others
    handed[:, others] += np.outer(scores[:, k], mixture / mixture.sum())
    return handed


def _misfit(points: np.ndarray, scores: np.ndarray) -> float:
    """The residual sum of squares, with the best vertices for these proportions."""
    return np.square(points - scores @ np.linalg.lstsq(scores, points, rcond=None)[0]).sum()

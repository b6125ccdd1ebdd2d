"""What the BeG examples share: a simulator, rival methods, errors and the paper's figures."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment, nnls

import torchfa
from torchfa.kernels.random import RandomStream
from torchfa.priors.beg.warmup import extreme_rows


class Unmixed(NamedTuple):
    proportions: np.ndarray  # (row, factor)
    signatures: np.ndarray  # (factor, variable)


def simulate(seed, factors=4, rows=128, genes=256, decibels=20, sparse=False):
    """Similar positive signatures in flat Dirichlet proportions; `sparse` zeroes about half."""
    random = np.random.default_rng(seed)
    signatures = random.gamma(2, 0.5, genes) * random.lognormal(0, 0.3, (factors, genes))
    present = random.random((rows, factors)) < (0.5 if sparse else 1)
    while (empty := ~present.any(1)).any():
        present[empty] = random.random((empty.sum(), factors)) < 0.5
    proportions = random.exponential(size=present.shape) * present
    proportions /= proportions.sum(1, keepdims=True)
    clean = proportions @ signatures
    noise = random.normal(0, np.sqrt(np.mean(clean**2) / 10 ** (decibels / 10)), clean.shape)
    return pd.DataFrame(clean + noise).add_prefix("gene"), Unmixed(proportions, signatures)


def unmixed(posterior):
    return Unmixed(posterior.scores().to_numpy(), posterior.loadings().to_numpy().T)


def nmf(data, factors):
    """scikit-learn's NMF, rescaled so that each row's proportions sum to one."""
    from sklearn.decomposition import NMF

    model = NMF(factors, init="nndsvda", max_iter=2000, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        scores = model.fit_transform(data.to_numpy().clip(min=0))
    scale = nnls(scores, np.ones(len(scores)))[0].clip(min=1e-12)
    scores = scores * scale
    return Unmixed(scores / scores.sum(1, keepdims=True), model.components_ / scale[:, None])


def vca(data, factors, seed=0):
    """Vertex component analysis, then least squares constrained to the simplex."""
    mean, points, basis = _principal_components(data, factors - 1)
    random, tensor = RandomStream(seed, torch.device("cpu"), torch.float64), torch.tensor(points)
    vertices = extreme_rows(random, tensor, tensor[:0], factors, chains=1)[0].numpy()
    heavy = 1e4 * np.abs(points).max()  # a heavily weighted equation makes the sum one
    design = np.r_[vertices.T, np.full((1, factors), heavy)]
    proportions = np.array([nnls(design, np.r_[point, heavy])[0] for point in points])
    return Unmixed(proportions, mean + vertices @ basis)


def pca(data, truth):
    return _as_proportions(*_principal_components(data, len(truth.signatures)), truth)


def sparse_factors(data, prior, truth):
    """A Gaussian factor model under one of the plug-in priors."""
    posterior = torchfa.fit(data, prior, standardize=False, seed=1, progress=False)
    basis = posterior.loadings().to_numpy().T
    basis = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return _as_proportions(data.mean().to_numpy(), posterior.scores().to_numpy(), basis, truth)


def _as_proportions(mean, points, basis, truth):
    """Centred scores are not proportions: each gets the best affine map to a true factor."""
    true = truth.proportions - truth.proportions.mean(0)
    unit = points / np.linalg.norm(points, axis=0)
    overlap = true.T @ unit
    rows, columns = linear_sum_assignment(overlap**2, maximize=True)
    proportions = truth.proportions.mean(0) + unit[:, columns] * overlap[rows, columns]
    lengths = ((truth.signatures - mean) * basis[columns]).sum(1, keepdims=True)
    return Unmixed(proportions, mean + lengths * basis[columns])


def match(proportions, truth):
    """For each true factor, its column of `proportions`; -1 where there are too few."""
    padded = np.pad(proportions, ((0, 0), (0, max(truth.shape[1] - proportions.shape[1], 0))))
    columns = linear_sum_assignment(np.square(truth[:, :, None] - padded[:, None]).mean(0))[1]
    return np.where(columns < proportions.shape[1], columns, -1)


def rmse(proportions, truth):
    columns = match(proportions, truth)
    return np.sqrt(np.mean((proportions[:, columns] * (columns >= 0) - truth) ** 2))


def errors(estimate, truth):
    """Mean squared errors of each true factor's proportions and signature."""
    columns = match(estimate.proportions, truth.proportions)
    squares = {
        "proportions": np.square(estimate.proportions[:, columns] - truth.proportions).mean(0),
        "signature": np.square(estimate.signatures[columns] - truth.signatures).mean(1),
    }
    return pd.DataFrame(squares, range(1, len(columns) + 1))


def print_comparison(posterior, data, truth):
    truth, factors = truth.to_numpy(), truth.shape[1]
    by_seed = [rmse(vca(data, factors, seed).proportions, truth) for seed in range(10)]
    print(
        f"\nRMSE of the proportions: BeG {rmse(posterior.scores().to_numpy(), truth):.3f}, "
        f"NMF {rmse(nmf(data, factors).proportions, truth):.3f}, "
        f"VCA {np.median(by_seed):.3f} ({min(by_seed):.3f} to {max(by_seed):.3f} over 10 seeds)"
    )


def draw(posterior, path, image_shape, kinds, proportions=None):
    """Ranked loadings, each factor's proportions as an image, and an MDS map of the rows."""
    from matplotlib.figure import Figure

    proportions = posterior.scores() if proportions is None else proportions
    figure = Figure(figsize=(12, 8), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(3, 2))
    ranked, mapped = top.subplots(1, 2, width_ratios=(3, 2))

    dominant = posterior.dominant_variables().sort_values(["factor", "loading"], ascending=[1, 0])
    signatures = posterior.loadings().loc[dominant.index]
    for factor in signatures:
        leads = (dominant["factor"] == factor).to_numpy()
        (line,) = ranked.plot(signatures[factor].where(leads).to_numpy(), label=factor, zorder=3)
        ranked.plot(signatures[factor].to_numpy(), color=line.get_color(), alpha=0.25, lw=0.5)
    ranked.set(title="Loadings, ranked within each dominant factor", xlabel="variable")
    ranked.legend()

    # Classical scaling of Euclidean distances is the principal components of the points.
    _, points, _ = _principal_components(proportions, 2)
    for kind in np.unique(kinds):
        size = min(30, 5000 / len(points) + 1)
        mapped.scatter(*points[np.asarray(kinds) == kind].T, s=size, label=kind)
    mapped.set(title="MDS map of the proportions", aspect="equal", adjustable="datalim")
    mapped.legend(title="largest true part")

    panels = bottom.subplots(1, proportions.shape[1], squeeze=False)[0]
    for panel, (factor, column) in zip(panels, proportions.items(), strict=True):
        image = panel.imshow(column.to_numpy().reshape(image_shape).T, vmin=0, vmax=1)
        panel.set(title=f"Proportion of {factor}", xticks=[], yticks=[])
    bottom.colorbar(image, ax=panels, shrink=0.7)
    figure.savefig(path, dpi=110)
    print(f"Drew {path}")


def _principal_components(data, count):
    mean = data.to_numpy().mean(0)
    left, lengths, basis = np.linalg.svd(data.to_numpy() - mean, full_matrices=False)
    return mean, left[:, :count] * lengths[:count], basis[:count]

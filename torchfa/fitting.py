"""From a table and a prior to a posterior, in one call."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from torchfa.posterior import Posterior
from torchfa.priors import Prior
from torchfa.sampler import Sampler
from torchfa.samplers import Callback


def fit(
    data: Any,
    prior: str | Prior = "cusp",
    *,
    likelihood: str | Mapping[Any, str] = "auto",
    covariates: Any = None,
    offset: Any = None,
    standardize: bool | None = None,
    chains: int = 4,
    warmup: int | None = None,
    draws: int = 1000,
    thin: int = 1,
    seed: int | None = None,
    device: str | torch.device = "auto",
    dtype: torch.dtype | None = None,
    log_dir: str | Path | None = None,
    checkpoint: str | Path | None = None,
    split: str | None = None,
    progress: bool = True,
    callbacks: Iterable[Callback] = (),
) -> Posterior:
    """Sample the posterior of a factor model. Ctrl-C returns the draws so far.

    Args:
        data: samples in rows, as a DataFrame, an array, a tensor, a sparse matrix or AnnData.
            NaN is a missing cell.
        prior: a registered name such as "cusp" or "mgp", or an instance such as `MGP(n_factors=5)`.
        likelihood: "gaussian", "probit", "ordinal" or "count", or a mapping from column to one of
            them. "auto" takes two-valued columns as probit and the rest as Gaussian.
        covariates: a table with a row for each sample, joined by label. Text and categories become
            contrasts, and there is always an intercept.
        offset: added to the mean on the latent scale, such as log effort; per row or per cell.
        standardize: whether the prior treats each column on its own scale. None leaves it to the
            prior. Answers are in the data's units either way.
        chains: the number of chains, which advance together in one batch.
        warmup: sweeps before the first draw. None is the prior's own default.
        draws: the number of draws kept per chain, one for every `thin` sweeps.
        seed: the same seed and device give the same draws. None picks one; the summary shows it.
        device: "auto" is CUDA where there is a GPU.
        dtype: None is float32, with float64 wherever the answer needs it.
        log_dir: a folder for live TensorBoard traces.
        checkpoint: a folder in which the run is saved as it goes. The same call resumes it, and a
            call with more `draws` extends it.
        split: "chains" or "rows", to share the work among the processes that torchrun started.
        callbacks: each is called as `callback(state, sweep)` after every sweep.
    """
    sampler = Sampler(
        data,
        prior,
        likelihood=likelihood,
        covariates=covariates,
        offset=offset,
        standardize=standardize,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        seed=seed,
        device=device,
        dtype=dtype,
        split=split,
    )
    return sampler.run(
        log_dir=log_dir, checkpoint=checkpoint, progress=progress, callbacks=callbacks
    )

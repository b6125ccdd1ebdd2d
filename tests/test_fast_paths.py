"""Float32, the twins and CUDA graphs all give the posterior of plain torch in float64."""

import functools
from unittest import mock

import numpy as np
import pytest
import torch

from tests.model.test_latent_exactness import COLUMNS, problem
from tests.support import BUILT_IN, MODELS, finished_run
from torchfa import registered_priors
from torchfa.kernels.fused import ENABLED
from torchfa.priors import BeG
from torchfa.testing import check_geweke

pytestmark = pytest.mark.filterwarnings("error:Running without a CUDA graph")

CUDA_PATHS = {"eager": (False, False), "graph": (True, False), "twins": (True, True)}
PATHS = [
    *(
        pytest.param(*model, "cpu", False, True, id="-".join(model))
        for model in MODELS
        if model[0] in BUILT_IN
    ),
    *(
        pytest.param(*model, "cuda", *path, id="-".join((*model, name)), marks=pytest.mark.cuda)
        for model in MODELS
        for name, path in CUDA_PATHS.items()
    ),
]


@functools.cache
def chain_means(prior, likelihood, device, dtype, graph, twins):
    """(chain, quantity) for the identified quantities. Each kind of run has a seed of its own."""
    seed = dtype.itemsize + 2 * graph + twins
    settings = {"chains": 24, "warmup": 120, "draws": 100, "seed": seed, "dtype": dtype}
    if prior == "beg":  # its identified quantities depend on the rank that a run settles on
        prior = BeG(n_factors=3)
    with mock.patch.dict(ENABLED, {device: twins}):
        sampler, gibbs = finished_run(prior, likelihood, graph, device=device, **settings)
    assert not graph or gibbs.runner.replays > 0
    names = [quantity.name for quantity in sampler.prior.identified(sampler.state)]
    means = (sampler.posterior().draws(name).astype(float).mean("draw").values for name in names)
    return np.hstack([each.reshape(len(each), -1) for each in means])


@pytest.mark.parametrize(("prior", "likelihood", "where", "graph", "twins"), PATHS)
def test_a_fast_path_agrees_with_plain_float64(prior, likelihood, where, graph, twins):
    expected = chain_means(prior, likelihood, where, torch.float64, False, False)
    found = chain_means(prior, likelihood, where, torch.float32, graph, twins)
    # Chains are independent, so their spread gives the Monte Carlo error however they mix.
    error = np.sqrt((expected.var(0, ddof=1) + found.var(0, ddof=1)) / len(found))
    np.testing.assert_array_less(abs(found.mean(0) - expected.mean(0)), 5.5 * error + 1e-6)


@pytest.mark.parametrize(
    ("dtype", "twins"), [(torch.float32, True), (torch.float64, False)], ids=["float32", "no twins"]
)
@pytest.mark.parametrize("name", ["cusp", "mgp", "sis", "flexmsfa", "mixed table"])
def test_geweke(name, dtype, twins, device):
    """The other tests of exactness run in float64, with the twins. BeG is always in float64."""
    prior, table = registered_priors().get(name, registered_priors()["cusp"])(), {}
    if name == "mixed table":
        table = problem(*COLUMNS)
    with mock.patch.dict(ENABLED, {device.type: twins}):
        check_geweke(prior, dtype=dtype, device=device, **table)

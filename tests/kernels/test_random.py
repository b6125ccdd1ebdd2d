import numpy as np
import pytest
import torch
from scipy import special, stats

from torchfa.kernels.random import RandomStream

DRAWS = 20_000


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def random(request, device):
    return RandomStream(0, device, request.param)


def full(random, value):
    return torch.full((DRAWS,), value, dtype=random.dtype, device=random.device)


def assert_follows(draws, cdf):
    assert stats.kstest(draws.double().cpu().numpy(), cdf).pvalue > 1e-4


@pytest.mark.parametrize("shape", [0.3, 1, 2, 7.5, 5e4])
def test_gamma(random, shape):
    assert_follows(random.gamma(shape, full(random, 3.0)), stats.gamma(shape, scale=1 / 3).cdf)


def test_inverse_gamma(random):
    assert_follows(random.inverse_gamma(2.5, full(random, 4.0)), stats.invgamma(2.5, scale=4).cdf)


@pytest.mark.parametrize(("a", "b"), [(1, 5), (0.02, 0.02), (300, 0.5)])
def test_beta_keeps_its_tails(random, a, b):
    def cdf(logit):
        lower = stats.beta(a, b).cdf(special.expit(logit))
        return np.where(logit < 0, lower, stats.beta(b, a).sf(special.expit(-logit)))

    assert_follows(random.beta_logit(full(random, a), full(random, b)), cdf)


@pytest.mark.parametrize("cap", [0.5, 8.0, 30.0])
def test_capped_gamma_reaches_its_truncated_law(random, cap):
    current = full(random, cap / 2)
    for _ in range(60):
        current = random.capped_gamma(10.0, full(random, 1.0), full(random, cap), current)
    assert_follows(current, lambda x: stats.gamma(10).cdf(x) / stats.gamma(10).cdf(cap))


@pytest.mark.parametrize("concentration", [1e-6, 0.5, 4.0, 1e5])
def test_von_mises(random, concentration):
    angles = random.von_mises(full(random, 0.0), full(random, concentration))
    assert_follows(angles, stats.vonmises(concentration).cdf)


def test_categorical_and_bernoulli(random):
    weights = torch.tensor([0.1, 0.0, 0.6, 0.3], dtype=random.dtype, device=random.device)
    shares = random.categorical(weights.log().expand(DRAWS, -1)).bincount() / DRAWS
    assert shares.tolist() == pytest.approx(weights.tolist(), abs=0.015)
    assert random.bernoulli(full(random, -1.0)).double().mean().item() == pytest.approx(
        0.269, abs=0.015
    )
    assert not random.accept(full(random, torch.nan)).any()

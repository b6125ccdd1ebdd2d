import numpy as np
import pytest
import torch
from scipy import special, stats

from torchfa.kernels.gig import generalized_inverse_gaussian
from torchfa.kernels.metropolis import gamma_multiplier, lattice_candidates, pick_opposite
from torchfa.kernels.polya_gamma import polya_gamma, reject_polya_gamma
from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import log_normal_mass, relax_in_intervals, truncated_normal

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


@pytest.mark.parametrize(("mean", "shape"), [(1.0, 2.0), (1e-3, 1.0), (1e4, 0.5)])
def test_inverse_gaussian(random, mean, shape):
    law = stats.invgauss(mean / shape, scale=shape)
    assert_follows(random.inverse_gaussian(full(random, mean), shape), law.cdf)


INTERVALS = [
    *[(-np.inf, np.inf), (0, np.inf), (-np.inf, 1.5), (-0.3, 2), (5, 5.01)],
    *[(40, np.inf), (-np.inf, -40), (-40.1, -40), (-40, np.inf)],
]


@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_truncated_normal(random, lower, upper):
    law, bounds = stats.truncnorm(lower, upper), (full(random, lower), full(random, upper))
    assert_follows(truncated_normal(random, *bounds), law.cdf)
    inside = law.median()
    log_mass = log_normal_mass(*bounds)[0].item()
    assert log_mass == pytest.approx(stats.norm.logpdf(inside) - law.logpdf(inside), 1e-4, 1e-6)


@pytest.mark.parametrize("relaxation", [0.0, -0.9])
@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_relaxation_reaches_the_truncated_normal(random, lower, upper, relaxation):
    law, bounds = stats.truncnorm(lower, upper), (full(random, lower), full(random, upper))
    current = full(random, law.ppf(0.9))
    for _ in range(80):
        current = relax_in_intervals(
            current, 0.0, 1.0, *bounds, random.normal(current.shape), relaxation
        )
    assert_follows(current, law.cdf)


@pytest.mark.parametrize("sampler", [polya_gamma, lambda r, t: reject_polya_gamma(t, r)])
@pytest.mark.parametrize("tilt", [1e-3, 1.0, -3.1, 8.0, 99.0, 180.0, -1000.0])
def test_polya_gamma_moments(random, sampler, tilt):
    draws, z = sampler(random, full(random, tilt)).double(), abs(tilt)
    mean = np.tanh(z / 2) / (2 * z)
    variance = (2 * np.tanh(z / 2) - z * (1 - np.tanh(z / 2) ** 2)) / (4 * z**3)
    assert draws.mean().item() == pytest.approx(mean, abs=4 * (variance / DRAWS) ** 0.5)
    assert draws.var().item() == pytest.approx(variance, rel=0.08)


@pytest.mark.parametrize(
    ("power", "a", "b"),
    [(0.5, 1, 1), (-0.5, 1, 1e-6), (0, 1e-3, 1e-3), (-400, 90, 1e3), (3, 2, 1e-12)],
)
def test_generalized_inverse_gaussian(random, power, a, b):
    logs = generalized_inverse_gaussian(random, power, full(random, a), full(random, b)).log()
    grid = np.linspace(-40, 15, 400_000)
    weights = special.softmax(power * grid - (a * np.exp(grid) + b * np.exp(-grid)) / 2)
    assert_follows(logs, lambda x: np.interp(x, grid, weights.cumsum()))


@pytest.mark.parametrize("count", [2, 8])
def test_moves_on_a_lattice_keep_their_target(random, count):
    """The target is a gamma, whose log density is NaN below zero."""
    current = random.gamma(2.5, full(random, 1.0)).double()
    for _ in range(10):
        places = 0.7 * lattice_candidates(random, count, current.shape)
        points = current + places
        picked = pick_opposite(random, 1.5 * points.log() - points, places)
        current = points.gather(0, picked[None])[0]
        assert (picked > 0).double().mean() > 0.6
    assert_follows(current, stats.gamma(2.5).cdf)


@pytest.mark.parametrize("shape", [0.3, 2.0, 500.0])
def test_a_gamma_multiplier_keeps_its_law(random, shape):
    first = current = random.gamma(shape, full(random, 1.0)).double()
    for _ in range(10):
        current = current * gamma_multiplier(random, shape, current)
    assert (current != first).double().mean() > 0.9
    assert_follows(current, stats.gamma(shape).cdf)

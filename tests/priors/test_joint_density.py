"""Each conditional against a joint density written with SciPy alone."""

import numpy as np
import pytest
import torch
from scipy import stats

from tests.support import joint_draw, spy, values_of
from torchfa.model import births, linear_moves, noise, rotations, statistics
from torchfa.model.loadings import scan_loadings
from torchfa.model.scores import draw_scores
from torchfa.priors import CUSP, MGP, SIS, cusp

PRIORS = [CUSP(alpha=3.0, slab_scale=0.8), MGP(first_rate=0.7)]
both_priors = pytest.mark.parametrize("prior", PRIORS, ids=["cusp", "mgp"])


def total(terms):
    return terms.reshape(len(terms), -1).sum(1)


def log_joint(prior, state, **changes):
    v = values_of(state, **changes)
    mean = v["scores"] @ v["loadings"].swapaxes(1, 2)
    density = (
        total(
            stats.norm.logpdf(state.data.values.numpy(), mean, v["noise_variance"][:, None] ** 0.5)
        )
        + total(stats.norm.logpdf(v["scores"]))
        + total(stats.invgamma.logpdf(v["noise_variance"], 1, scale=v["noise_rate"][:, None]))
        + stats.expon.logpdf(v["noise_rate"])
    )
    if isinstance(prior, CUSP):
        slab = stats.norm.logpdf(v["loadings"], 0, v["column_variance"][:, None] ** 0.5)
        density += total(slab * v["column_active"][:, None])
        return density + total(stats.invgamma.logpdf(v["column_variance"], 2, scale=0.8))
    precision = v["local_precision"] * v["shrinkage"].cumprod(1)[:, None]
    density += total(stats.norm.logpdf(v["loadings"], 0, precision**-0.5))
    density += total(stats.gamma.logpdf(v["local_precision"], 1.5, scale=1 / 1.5))
    density += total(stats.gamma.logpdf(v["shrinkage_rate"], 4, scale=np.array([0.7, 1, 1]) / 4))
    return density + total(
        stats.gamma.logpdf(v["shrinkage"], [2.1, 1.5, 1.5], scale=1 / v["shrinkage_rate"])
    )


def gamma_gain(shape, rate, new, old):
    shape, rate = np.asarray(shape), np.asarray(rate)
    return total(
        stats.gamma.logpdf(new, shape, 0, 1 / rate) - stats.gamma.logpdf(old, shape, 0, 1 / rate)
    )


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def with_normals(stream, values):
    stream.normal = lambda size, dtype=None: values.expand(size).clone()


@both_priors
def test_scores(prior):
    state, noises = joint_draw(prior), torch.linspace(-1, 2, 18).double().view(3, 6)
    densities = []
    for values in (noises, 0 * noises):
        with_normals(state.row_random, values)
        densities.append(log_joint(prior, state, scores=draw_scores(state)["scores"]))
    assert_same(densities[0] - densities[1], -noises.square().sum().item() / 2)


@both_priors
def test_log_likelihood(prior):
    state = joint_draw(prior)
    for chain, found in enumerate(draw_scores(state)["log_likelihood"]):
        loadings = state["loadings"][chain]
        normal = stats.multivariate_normal(
            None, loadings @ loadings.T + state["noise_variance"][chain].diag()
        )
        assert_same(found, normal.logpdf(state.data.values[chain]).sum())


def test_scores_are_drawn_afresh_after_a_birth_or_death():
    state = joint_draw(PRIORS[0], chains=200)
    change = PRIORS[0]._birth_or_death(state)
    changed = (change["column_active"] != state["column_active"]).any(1)
    state.update(change)
    with_normals(state.row_random, torch.zeros(()).double())
    relaxed, fresh = draw_scores(state, -0.7), draw_scores(state)
    assert 0 < changed.sum() < 200
    assert ((relaxed["scores"] == fresh["scores"]).flatten(1).all(1) == changed).all()
    assert not relaxed["scores_stale"].any()


@both_priors
@pytest.mark.parametrize("column", range(3))
def test_loadings(prior, column):
    state, noises = joint_draw(prior), torch.zeros(3, 4).double()
    noises[column] = torch.tensor([0.3, -1.2, 2.0, 0.7])
    mask, densities = prior.loading_mask(state), []
    for values in (noises, 0 * noises):
        with_normals(state.random, values)
        new = scan_loadings(state, prior.loading_precision(state), mask)["loadings"]
        so_far = new.where(torch.arange(3) <= column, state["loadings"])
        densities.append(log_joint(prior, state, loadings=so_far))
    free = 1 if mask is None else mask[:, 0, column].double().numpy()
    assert_same(densities[0] - densities[1], -free * noises.square().sum().item() / 2)


@both_priors
def test_noise_and_its_rate(prior):
    state = joint_draw(prior)
    calls = spy(state.random, "gamma")
    old, new = state["noise_variance"], noise.draw_noise(state)["noise_variance"]
    expected = gamma_gain(*calls[0][:2], 1 / new, 1 / old) - 2 * total((new / old).log().numpy())
    assert_same(log_joint(prior, state, noise_variance=new) - log_joint(prior, state), expected)

    rate = noise.draw_noise_rate(state)["noise_rate"]
    expected = gamma_gain(*calls[-1][:2], rate, state["noise_rate"])
    assert_same(log_joint(prior, state, noise_rate=rate) - log_joint(prior, state), expected)


@pytest.mark.parametrize("error", [0.0, 0.5])
def test_cusp_column_variance(error):
    prior = PRIORS[0]
    state = joint_draw(prior)
    calls = spy(state.random, "gamma")
    sampler = CUSP(slab_shape=2 + error, slab_scale=0.8)
    old, new = state["column_variance"], sampler.conditional_update(state)["column_variance"]
    expected = gamma_gain(*calls[0][:2], 1 / new, 1 / old) - 2 * total((new / old).log().numpy())
    found = log_joint(prior, state, column_variance=new) - log_joint(prior, state)
    assert np.allclose(found, expected, rtol=1e-8, atol=1e-8) == (error == 0)


def test_cusp_scale_move(monkeypatch):
    prior = PRIORS[0]
    state = joint_draw(prior)
    calls = spy(state.random, "gamma")
    monkeypatch.setattr(cusp, "gamma_multiplier", lambda random, *law: random.gamma(*law))
    moved = prior.scale(state)
    ((shape, rate, scale),) = calls
    # The Jacobian of n scores, the free loadings and one variance, and the Haar measure du / u.
    power = (6 - 4 * state["column_active"]) / 2 - 2
    found = log_joint(prior, state, **moved) - log_joint(prior, state)
    assert_same(found + total((power * scale.log()).numpy()), gamma_gain(shape, rate, scale, 1))


@pytest.mark.parametrize("error", [0.0, 0.5])
def test_mgp_local_precision_and_shrinkage(error):
    prior = PRIORS[1]
    state = joint_draw(prior)
    gammas, tests = spy(state.random, "gamma"), spy(state.random, "accept")
    new = MGP(first_rate=0.7, first_shape=2.1 + error).conditional_update(state)
    local, old = new["local_precision"], state["local_precision"]
    found = log_joint(prior, state, local_precision=local) - log_joint(prior, state)
    assert_same(found, gamma_gain(*gammas[0][:2], local, old))

    # The first column's precision times u: a Metropolis step from a gamma proposal.
    state.update({"local_precision": local})
    shape, _, unit = (each[:, 0] for each in gammas[1])
    first = state["shrinkage"][:, 0]
    rate = first * (
        (local * state["loadings"] ** 2)[..., 0].sum(1) / 2 + state["shrinkage_rate"][:, 0]
    )
    u = unit / rate
    proposed = state["shrinkage"] * torch.stack([u, 1 / u, u**0], 1)
    gain = log_joint(prior, state, shrinkage=proposed) - log_joint(prior, state) - u.log().numpy()
    expected = gain - gamma_gain(shape, rate, u, 1)
    assert np.allclose(tests[0][0][:, 0], expected, rtol=1e-8, atol=1e-8) == (error == 0)

    state.update({"shrinkage": new["shrinkage"]})
    found = log_joint(prior, state, shrinkage_rate=new["shrinkage_rate"]) - log_joint(prior, state)
    expected = gamma_gain(*gammas[2][:2], new["shrinkage_rate"], state["shrinkage_rate"])
    assert np.allclose(found, expected, rtol=1e-8, atol=1e-8) == (error == 0)


def test_rotation_angle():
    prior = PRIORS[1]
    state = joint_draw(prior)
    calls = spy(state.random, "von_mises")
    moved = rotations.rotate(state, prior.loading_precision(state))
    ((mode, concentration, angle),) = calls
    expected = concentration * ((angle - mode).cos() - mode.cos())
    assert_same(log_joint(prior, state, **moved) - log_joint(prior, state), expected[:, 0])


def test_last_shear(monkeypatch):
    prior = PRIORS[1]
    state, densities = joint_draw(prior), []
    monkeypatch.setattr(linear_moves, "random_order", lambda *_: torch.tensor([[2, 0, 1]] * 5))
    for value in (1.3, 0.0):
        with_normals(
            state.random, torch.tensor([[0, 0, 0], [value, 0, 0], [0, 0, 0]], dtype=torch.float64)
        )
        moved = linear_moves.shear(state, prior.loading_precision(state))
        densities.append(log_joint(prior, state, **moved))
    assert_same(densities[0] - densities[1], -(1.3**2) / 2)


def test_birth_likelihood_and_proposal():
    state = joint_draw(PRIORS[0])
    remainder = births.Remainder(statistics.whitened_loadings(state))
    proposal = births.Proposal.fit(state, remainder)
    columns = proposal.draw(state, remainder)
    gains = births.log_likelihood_gain(state, remainder, columns)
    densities = proposal.log_density(remainder, columns, 4)
    normal = stats.multivariate_normal
    for chain, column in enumerate(columns[:, 0].numpy()):
        others, mean = remainder.others[chain].numpy(), proposal.mean[chain, 0].numpy()
        rest = np.eye(4) + others.T @ others
        rows = state.data.values[chain] / state["noise_variance"][chain].sqrt()
        gain = normal.logpdf(rows, None, rest + np.outer(column, column)) - normal.logpdf(
            rows, None, rest
        )
        assert_same(gains[chain], gain.sum())
        strong = sum(
            normal.pdf(column, sign * mean, proposal.spread[chain].item() * rest)
            for sign in (1, -1)
        )
        mixture = normal.pdf(column, None, proposal.weak * rest) / 2 + strong / 4
        assert_same(densities[chain], np.log(mixture))


@pytest.mark.parametrize("column", range(3))
def test_sis_gates_open_at_the_odds_of_the_joint_density(column):
    """Each gate must see the columns that this very scan has just updated."""
    prior = SIS(n_factors=3, meta=[0.5, -1.0, 2.0, 0.0], slab_scale=0.8)
    state = joint_draw(prior, chains=1, seed=4)
    shares = torch.full((1, 3, 4), 1e-9, dtype=torch.float64)
    with_normals(state.random, torch.linspace(-1, 2, 12).double().view(3, 4))
    state.random.uniform = lambda size, dtype=None: shares.clone()

    so_far = prior.draw_loadings(state, 0)["loadings"][0].numpy().copy()
    so_far[:, column:] = state["loadings"][0, :, column:] * (torch.arange(3) > column)[column:]
    v = {name: value[0] for name, value in values_of(state).items()}
    score, left = v["scores"][:, column], state.data.values[0].numpy() - v["scores"] @ so_far.T
    log_odds = state.data.designs["trait"].numpy() @ v["trait_effects"][:, column]
    for j, variance in enumerate(v["noise_variance"]):
        closed = variance * np.eye(6)
        opened = closed + v["column_variance"][column] * np.outer(score, score)
        log_odds[j] += stats.multivariate_normal.logpdf(left[:, j], None, opened)
        log_odds[j] -= stats.multivariate_normal.logpdf(left[:, j], None, closed)

    testable = np.abs(log_odds) < 12
    assert testable.any()
    for nudge in (-1e-8, 1e-8):
        shares[0, column] = torch.from_numpy(log_odds + nudge).sigmoid()
        is_open = prior.draw_loadings(state, 0)["loadings"][0, :, column] != 0
        assert (is_open[testable] == (nudge < 0)).all()

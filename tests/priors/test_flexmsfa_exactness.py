"""FlexMSFA's sweep by Geweke's test, and its column step against enumeration."""

import itertools
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from tests.model.test_latent_exactness import COLUMNS, problem
from tests.support import joint_draw
from torchfa.kernels.row_systems import RowSystems
from torchfa.priors.flexmsfa import FlexMSFA, columns, reach, roles
from torchfa.samplers import Step
from torchfa.testing import check_capture, check_geweke, check_seeding

GROUPS = list("aabbbc")
WITH_COVARIATE = pd.DataFrame({"study": GROUPS, "dose": [0.1, 2.0, -1.0, 0.4, 0.5, 1.0]})
SHORT = {"chains": 1000, "sweeps": 20}
CASES = {
    "gaussian": (FlexMSFA(GROUPS, group_means=True, specific_alpha=2.0), {}),
    "probit": (FlexMSFA(GROUPS), problem(*["probit"] * 4)),
    "probit, gate covariates": (FlexMSFA(WITH_COVARIATE), problem(*["probit"] * 4)),
    "gate covariates": (FlexMSFA(WITH_COVARIATE), problem(*COLUMNS)),
    "fixed rank": (FlexMSFA(GROUPS, n_factors=2), {}),
    "subsets": (FlexMSFA(GROUPS, specific_to="groups"), {}),
    "one group": (FlexMSFA(GROUPS, specific_to="one group"), {}),
    "group noise": (FlexMSFA(GROUPS, group_noise=True), {}),
    "group noise, mixed": (FlexMSFA(GROUPS, group_noise=True), problem(*COLUMNS)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_sweep_is_exact_and_can_be_captured(case):
    prior, settings = CASES[case]
    check_geweke(prior, **settings, **SHORT)
    check_capture(prior, **settings)


def test_the_sweep_is_exact_in_several_blocks(monkeypatch):
    monkeypatch.setattr(columns, "WIDEST_BLOCK", 2)
    check_geweke(FlexMSFA(GROUPS, group_means=True), **SHORT)
    check_capture(FlexMSFA(GROUPS))
    check_seeding(FlexMSFA(GROUPS))


def test_a_scale_move_that_counts_shut_rows_is_caught(monkeypatch):
    right = roles.open_counts
    monkeypatch.setattr(
        roles, "open_counts", lambda state: right(state) * 0 + state.data.group_sizes
    )
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(FlexMSFA(GROUPS), **SHORT)


@pytest.mark.parametrize("gate_sd", [1.0, 3.0])
def test_the_reach_step_is_exact_only_under_the_right_prior(gate_sd):
    class OnlyReach(FlexMSFA):
        def sweep(self, data, relaxation=0.0):
            return [Step("reach", lambda state: reach.trade_reach(state, gate_sd, 2.0, 0.4))]

    with nullcontext() if gate_sd == 3 else pytest.raises(AssertionError, match="Geweke"):
        check_geweke(OnlyReach(GROUPS), **SHORT)


def test_a_wrong_likelihood_ratio_is_caught(monkeypatch):
    right = RowSystems.log_ratio
    monkeypatch.setattr(RowSystems, "log_ratio", lambda systems, h: right(systems, h) + 0.1)
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(FlexMSFA(GROUPS), **SHORT)


def log_density(row, loadings, noise):
    return stats.multivariate_normal(None, loadings @ loadings.T + np.diag(noise)).logpdf(row)


@pytest.mark.parametrize("noise", [1.0, 0.01])
def test_row_systems_match_dense_algebra_after_any_switches(noise):
    random = np.random.default_rng(0)
    loadings, rows = random.normal(size=(6, 4)), random.normal(size=(5, 6))
    first, then = random.random((2, 1, 4, 5)) < 0.5
    precision, linear = loadings.T @ loadings / noise + np.eye(4), loadings.T @ rows.T / noise
    systems = RowSystems(
        torch.tensor(precision)[None, ..., None], [torch.tensor(linear)[None]], torch.tensor(first)
    )
    for h in range(4):
        systems.switch(h, torch.tensor(first != then)[:, h])
    for i, h in itertools.product(range(5), range(4)):
        on, own = then[0, :, i], np.arange(4) == h
        opened, shut = (
            log_density(rows[i], loadings * each, np.full(6, noise))
            for each in (on | own, on & ~own)
        )
        assert systems.log_ratio(h)[0, i] == pytest.approx(opened - shut, rel=1e-8, abs=1e-8)
        mean = np.linalg.solve(precision[on][:, on], linear[on, i])
        np.testing.assert_allclose(systems.solutions()[0][0, on, i], mean, rtol=1e-8)


def pattern_probability(specific_to, gates, group):
    """The prior of one specific column's gates, by quadrature over its effects."""
    opened, sizes = np.bincount(group, gates), np.bincount(group)
    if specific_to == "samples":
        nodes, weights = special.roots_hermitenorm(60)
        weights /= weights.sum()
        chance = special.expit(nodes[:, None, None] + 2 * nodes[:, None])
        by_group = weights @ (chance**opened * (1 - chance) ** (sizes - opened))
        return weights @ by_group.prod(1)
    if (opened % sizes).any():
        return 0.0
    count = (opened > 0).sum()
    if specific_to == "one group":
        return (count == 1) / len(sizes)
    shares = np.arange(0.025, 1, 0.05)
    return np.mean(shares**count * (1 - shares) ** (len(sizes) - count))


@pytest.mark.parametrize("specific_to", ["samples", "groups", "one group"])
def test_types_and_gates_match_enumeration(specific_to):
    """Two columns with fixed loadings, on three rows: every type and gate is listed."""
    random, group, chains = np.random.default_rng(3), np.array([0, 0, 1]), 8000
    prior = FlexMSFA(group, 2, specific_to=specific_to, specific_alpha=2, gate_sd=1, group_sd=2)
    rows, loadings = random.normal(size=(3, 3)) * 1.5, random.normal(size=(3, 2))
    state = joint_draw(prior, rows, chains=chains)
    state.data.values[:] = torch.tensor(rows)
    state.update({"loadings": torch.tensor(loadings).expand(chains, -1, -1)})
    state.update({"noise_variance": state.full(["variable"], 0.5)})
    state.update({"coefficients": torch.zeros_like(state["coefficients"])})
    for step in prior.sweep(state.data)[:2] * 12:
        state.update(step.update(state))

    patterns = list(itertools.product([0, 1], repeat=3))
    options = [(p, 2 * pattern_probability(specific_to, np.array(p), group)) for p in patterns]
    options.append(((1, 1, 1), 1.0))  # shared
    expected = np.zeros((9, 9))
    for (i, (first, a)), (j, (second, b)) in itertools.product(enumerate(options), repeat=2):
        gates = np.array([first, second]).T
        fit = sum(
            log_density(y, loadings * on, [0.5] * 3) for y, on in zip(rows, gates, strict=True)
        )
        expected[i, j] = a * b * np.exp(fit)
    expected /= expected.sum()

    code = np.where(state["column_specific"], [4, 2, 1] @ state["gates"].numpy(), 8)
    found = np.bincount(code @ [9, 1], minlength=81).reshape(9, 9) / chains
    assert (
        np.abs(found - expected) <= 4.5 * np.sqrt(expected / chains) + (expected > 0) / chains
    ).all()

"""BeG's sweeps by Geweke's test, and its closed forms against numerical integration."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from scipy import integrate

from tests.support import joint_draw
from torchfa.kernels.truncated import log_normal_mass, truncated_normal
from torchfa.model.simplex_densities import log_face_masses
from torchfa.priors.beg import BeG, moves
from torchfa.priors.beg.pairs import Pair
from torchfa.samplers import Step
from torchfa.testing import check_capture, check_geweke, check_seeding

# Noise comparable to the spread of the vertices, so that the chains move and errors show.
WEAK = {"signature_sd": 1.0, "alpha": 0.5}
TABLE = np.random.default_rng(0).normal(1, 1, size=(5, 4)).clip(0.1)
KNOWN = TABLE[:1].T


class Counting(BeG):
    """Samples with the counting sweep, under that sweep's prior."""

    def draw_prior(self, state):
        slots, known = state.sizes["factor"], state.data.known
        sets = (torch.arange(1, 2**slots)[:, None] >> torch.arange(slots)) % 2 == 1
        sets = sets[sets[:, :known].all(1)]
        log_prior = [
            -0.5 * size - math.log(math.comb(slots, size)) for size in sets.sum(1).tolist()
        ]
        chosen = state.random.categorical(torch.tensor(log_prior).expand(state.chains, -1))
        state.update({"factor_on": sets[chosen]})
        return super().draw_prior(state)

    def noise_prior(self, data):
        return 1, data.shared_variance

    def sweep(self, data, tune=False, rounds=1):
        return self.counting_sweep(tune)


@pytest.mark.parametrize(
    "prior",
    [
        BeG(n_factors=3, **WEAK),
        BeG(n_factors=2, signatures=KNOWN, known_sd=0.3, **WEAK),
        BeG(n_factors=1),
        BeG.published(3, **WEAK),
    ],
    ids=repr,
)
def test_every_check_passes(prior):
    check_seeding(prior, TABLE)
    check_geweke(prior, TABLE, sweeps=12)
    check_capture(prior, TABLE)


@pytest.mark.parametrize("signatures", [None, KNOWN], ids=["unknown", "one known"])
def test_the_counting_sweep_is_exact(monkeypatch, signatures):
    monkeypatch.setattr(moves, "COST_OF_A_FACTOR", 0.5)
    prior = Counting(max_factors=3, signatures=signatures, known_sd=0.5, **WEAK)
    check_geweke(prior, TABLE, sweeps=15)
    check_capture(prior, TABLE)


def test_a_wrong_jump_is_caught(monkeypatch):
    monkeypatch.setattr(moves, "COST_OF_A_FACTOR", 0.8)
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(Counting(max_factors=3, **WEAK), TABLE, sweeps=10)


@pytest.mark.parametrize("term", ["face_ratio", "log_held"])
def test_a_missing_term_of_the_density_is_caught(monkeypatch, term):
    monkeypatch.setattr(Pair, term, lambda pair, argument: 0.0)
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(BeG(n_factors=3, **WEAK), TABLE, sweeps=4)


def test_equation_15_as_printed_is_caught():
    prior = BeG.published(3, **WEAK)

    def printed(state):
        data, scores, noise = state.data, state["scores"].clone(), state["noise_level"][:, None]
        rows, signatures = (data.origin + x @ data.basis for x in (data.values, state["vertices"]))
        for k in range(2):
            own, bound = signatures[:, k, None], (1 - scores[..., :k].sum(-1)).clamp(min=1e-9)
            residual = rows - scores @ signatures + scores[..., k, None] * own
            sd = (own.square().sum(-1) / noise + prior.alpha**-2).rsqrt()
            mean = sd**2 * (own * residual).sum(-1) / noise
            lower, upper = -mean / sd, (bound - mean) / sd
            evidence = (sd / prior.alpha).log() + lower**2 / 2 + log_normal_mass(lower, upper)
            present = state.random.bernoulli(state["row_weights"].logit() + evidence)
            scores[..., k] = present * (mean + sd * truncated_normal(state.random, lower, upper))
        scores[..., 2] = 1 - scores[..., :2].sum(-1)
        return {"scores": scores.clamp(min=0)}

    def edit(schedule):
        schedule.replace("scores", Step("scores", printed))

    with pytest.raises(AssertionError, match=r"Geweke.*z = -?\d"):
        check_geweke(prior, TABLE, edit=edit, sweeps=10)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 10.0])
def test_face_masses_are_the_integrals_that_they_stand_for(alpha):
    def density(*free):
        return math.exp(-(sum(x * x for x in free) + (1 - sum(free)) ** 2) / (2 * alpha**2))

    edge = integrate.quad(density, 0, 1, epsabs=0)[0]
    triangle = integrate.dblquad(density, 0, 1, 0, lambda x: 1 - x, epsabs=0)[0]
    np.testing.assert_allclose(
        log_face_masses(alpha, 3)[1:], np.log([density(), edge, triangle]), atol=1e-6
    )


def test_a_flat_prior_gives_the_volume_of_the_simplex():
    volumes = [-math.lgamma(size) for size in range(1, 31)]
    np.testing.assert_allclose(log_face_masses(1e6, 30)[1:], volumes, atol=1e-3)


def test_a_pairs_cases_match_the_joint_density():
    prior = BeG(n_factors=3, **WEAK)
    state = joint_draw(prior, TABLE, chains=1)
    state.data = data = dataclasses.replace(state.data, values=state.data.values[0])
    scores = torch.tensor([[0.2, 0.3, 0.5], [0, 1, 0], [0.4, 0, 0.6], [0.1, 0.9, 0], [1, 0, 0]])
    scores, weights, vertices = scores.double(), state["weights"][0], state["vertices"]
    pair = Pair(state, scores.T[None], vertices, torch.tensor([[[0], [1]]]))
    log_odds, face_ratio = weights[None, :2, None].logit(), pair.face_ratio(data.log_face_mass)
    cases = pair.cases(pair.ends, log_odds, prior.alpha**-2, face_ratio)

    def joint(first, row):
        a = np.array([first, scores[row, :2].sum() - first, scores[row, 2]])
        residual = data.values[row].numpy() - a @ vertices[0].numpy()
        energy = residual @ residual / state["noise_level"].item() + a @ a / prior.alpha**2
        support = np.where(a > 0, weights, 1 - weights).prod()
        return support * math.exp(-energy / 2 - data.log_face_mass[(a > 0).sum()])

    for row, total in enumerate(scores[:, :2].sum(1).tolist()):
        both = integrate.quad(joint, 0, total, (row,), epsabs=0, epsrel=1e-12)[0]
        masses = np.array([joint(total, row), joint(0, row), both])
        found = [(case - cases.log_total)[0, 0, row] for case in cases[:2]]
        np.testing.assert_allclose(found, np.log(masses[:2] / masses.sum()), atol=1e-8)


@pytest.mark.cuda
def test_the_published_sweep_is_exact_on_cuda():
    check_geweke(BeG.published(3, **WEAK), TABLE, device="cuda")

"""Whole sweeps, by Geweke's test; and that the test has the power to fail."""

import numpy as np
import pytest
import torch

from priors.horseshoe import Horseshoe
from tests.support import BUILT_IN, PLUG_INS
from torchfa import Sampler, registered_priors
from torchfa.model import births, linear_moves, noise
from torchfa.priors import CUSP, MGP, SIS
from torchfa.testing import check_geweke, check_prior


@pytest.mark.parametrize("name", [*BUILT_IN, *PLUG_INS])
def test_every_registered_prior_passes_every_check(name):
    check_prior(name)


@pytest.mark.parametrize(
    "prior",
    [
        CUSP.published(alpha=2.0),
        MGP.published(),
        CUSP(alpha=1.5, slab_scale=0.5),
        CUSP(n_factors=1),
        SIS(n_factors=3, meta=[0.5, -1.0, 2.0, 0.0], slab_scale=2.0),
        MGP(n_factors=1),
        MGP(n_factors=4, degrees=5.0, first_shape=1.0, later_shape=4.5),
    ],
    ids=repr,
)
def test_other_settings_pass_every_check(prior):
    check_prior(prior)


def test_sis_under_its_published_ceiling():
    check_geweke(SIS.published(), np.random.default_rng(0).normal(size=(3, 30)), chains=500)


@pytest.mark.cuda
@pytest.mark.parametrize("name", [*BUILT_IN, *PLUG_INS])
def test_geweke_on_cuda(name):
    check_geweke(registered_priors()[name](), device="cuda")


def shifted(original, by):
    return lambda *arguments: original(*arguments) + by


def test_a_wrong_birth_density_is_caught(monkeypatch):
    monkeypatch.setattr(births.Proposal, "log_density", shifted(births.Proposal.log_density, 0.5))
    with pytest.raises(AssertionError, match="column_active"):
        check_geweke(CUSP(alpha=1.5))


def test_a_wrong_scale_move_is_caught(monkeypatch):
    right = MGP._scale_precisions
    monkeypatch.setattr(MGP, "_scale_precisions", lambda m, s, n, e: right(m, s, n + 1, e))
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(MGP())


@pytest.mark.parametrize("prior", [CUSP(), MGP()], ids=repr)
def test_a_wrong_shear_is_caught(monkeypatch, prior):
    right = linear_moves.shear_rows
    monkeypatch.setattr(linear_moves, "shear_rows", lambda v, p, *rest: right(v, p / 2, *rest))
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(prior)


@pytest.mark.parametrize("prior", [CUSP(), MGP()], ids=repr)
def test_a_wrong_noise_rate_is_caught(monkeypatch, prior):
    right = noise.draw_noise_rate
    monkeypatch.setattr(
        noise, "draw_noise_rate", lambda s: {"noise_rate": 1.1 * right(s)["noise_rate"]}
    )
    with pytest.raises(AssertionError, match="noise_rate"):
        check_geweke(prior)


def test_a_subclass_that_changes_the_prior_loses_its_parents_moves():
    class Tighter(CUSP):
        def loading_precision(self, state):
            return 2 / state["column_variance"][:, None]

    with pytest.warns(UserWarning, match="runs without CUSP"):
        schedule = Sampler(torch.eye(5), Tighter()).schedule
    inherited = {CUSP.scale, CUSP._birth_or_death}
    assert not inherited & {getattr(step.update, "__func__", None) for step in schedule[-1].steps}


def test_a_subclass_of_sis_loses_the_moves_that_read_its_variances():
    class OneVariance(SIS):
        def loading_precision(self, state):
            return state.full((), 2.0)[:, None, None]

    with pytest.warns(UserWarning, match="runs without SIS"):
        sampler = Sampler(torch.eye(5), OneVariance(), warmup=20, draws=5)
    sampler.run(progress=False)
    assert not {"shear", "collapsed rotation"} & {step.name for step in sampler.schedule[-1].steps}


@pytest.mark.parametrize("size", [(1, 1, 3), (1, 1, 1)])
def test_a_mask_may_be_of_numbers_and_lack_axes(size):
    class Masked(Horseshoe):
        def loading_mask(self, state):
            return torch.ones(size)

    check_geweke(Masked(n_factors=3), chains=500)

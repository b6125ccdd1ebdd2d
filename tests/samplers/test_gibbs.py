"""The scheduler, on a model with no factors: a normal mean, then a mixture of two."""

import pickle

import numpy as np
import pytest
import torch

from torchfa.samplers import (
    Gibbs,
    NonFiniteError,
    Quantity,
    Schedule,
    Stage,
    State,
    Step,
    Trace,
    Variable,
    derived,
)


def draw_labels(state):
    misfit = (state.data[:, None] - state["mean"][:, None]).square() / 2
    return {"label": state.row_random.categorical(-misfit)}


def draw_means(state):
    members = state["label"][..., None] == torch.arange(state.sizes["component"])
    precision = members.sum(1) + 0.01
    centre = (members * state.data[:, None]).sum(1) / precision
    return {"mean": centre + state.random.normal(centre.shape) / precision.sqrt()}


def split(state):
    state.reindex("component", torch.zeros(state.chains, 2, dtype=torch.int64))
    return {"mean": state["mean"] + torch.tensor([-1.0, 1.0])}


def mixture(seed=0, chains=3):
    points = np.random.default_rng(0).normal([-4, 6], size=(100, 2)).ravel()
    variables = [Variable("mean", ("component",)), Variable("label", ("point",), 0, torch.int64)]
    sizes = {"component": 1, "point": 200}
    state = State(torch.from_numpy(points), variables, sizes, chains=chains, seed=seed)
    steps = [Step("labels", draw_labels), Step("means", draw_means)]
    return state, Schedule([Stage("one", steps[1:], 5), Stage("two", steps, 400, split, True)])


def sample(state, schedule, **settings):
    trace = Trace([Quantity.of(each) for each in state.variables.values()], **settings)
    Gibbs(state, schedule).run([trace])
    return trace.collect()


def test_a_two_stage_model_reaches_its_known_posterior():
    state, schedule = mixture()
    means = sample(state, schedule, draws=400)["mean"].values
    np.testing.assert_allclose(means.mean((0, 1)), state.data.view(100, 2).mean(0), atol=0.015)
    np.testing.assert_allclose(means.std((0, 1)), 0.1, rtol=0.1)


def test_thinning_and_the_memory_budget_keep_the_right_draws():
    full = sample(*mixture(), draws=400)
    thinned = sample(*mixture(), draws=200, thin=2, budget=200_000)
    assert (thinned["mean"].stride, thinned["label"].stride) == (1, 8)
    np.testing.assert_array_equal(thinned["mean"].values, full["mean"].values[:, 1::2])
    np.testing.assert_array_equal(thinned["label"].values, full["label"].values[:, 1::16])


def test_a_schedule_prints_and_can_be_edited():
    state, schedule = mixture()
    calls = []
    schedule.insert_after("labels", Step("count", lambda state: calls.append(1) or {}, every=7))
    assert str(schedule).splitlines()[1] == "two, 400 sweeps: labels, count (every 7), means"
    Gibbs(state, schedule).run()
    assert len(calls) == 58
    with pytest.raises(KeyError, match="The steps are: means, labels, count"):
        schedule.replace("mean")


def test_a_non_finite_value_is_traced_to_its_step_chain_and_sweep():
    state, schedule = mixture()
    factors = iter([torch.ones(3, 1)] * 7 + [torch.tensor([[1.0], [torch.inf], [1.0]])] * 400)
    schedule[1].steps.append(Step("spoil", lambda state: {"mean": state["mean"] * next(factors)}))
    with pytest.raises(NonFiniteError, match=r"'spoil'.*'mean' in chain 1 at sweep 12") as caught:
        Gibbs(state, schedule).run()
    assert pickle.loads(pickle.dumps(caught.value)).chain == 1


def test_derived_statistics_never_go_stale():
    state, _ = mixture()
    doubled = derived("mean")(lambda state: 2 * state["mean"])
    first = doubled(state)
    state.update({"label": state["label"] + 1})
    assert doubled(state) is first
    state.update({"mean": state["mean"] + 1})
    assert (doubled(state) == 2).all()


def test_a_misspelt_name_and_a_wrong_shape_say_what_to_change():
    state, _ = mixture()
    with pytest.raises(KeyError, match=r"no variable 'means'\. It has: mean, label"):
        state["means"]
    with pytest.raises(ValueError, match=r"must be \(chain, component\) = \(3, 1\)"):
        state.update({"mean": torch.zeros(3)})


def test_reduced_precision_products_are_off_in_a_sweep_and_restored_after(request):
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    seen = []
    look = Step("look", lambda _: seen.append(torch.backends.cuda.matmul.fp32_precision) or {})
    Gibbs(mixture()[0], [Stage("only", [look], 1)]).run()
    assert (seen, torch.backends.cuda.matmul.fp32_precision) == (["ieee"], "tf32")

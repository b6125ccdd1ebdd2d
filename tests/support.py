"""What several test files share."""

import importlib
from pathlib import Path

import xarray as xr

import torchfa
from torchfa.samplers import Gibbs
from torchfa.testing.geweke import tiny_sampler

BUILT_IN = [
    name
    for name, cls in torchfa.registered_priors().items()
    if cls.__module__.startswith("torchfa.")
]
for plug_in in [
    *sorted((Path(__file__).parents[1] / "priors").glob("*.py")),
    Path("samplers/learned_shapes.py"),
]:
    importlib.import_module(f"{plug_in.parent.name}.{plug_in.stem}")
PLUG_INS = [name for name in torchfa.registered_priors() if name not in BUILT_IN]
MODELS = [
    *((prior, "gaussian") for prior in (*BUILT_IN, *PLUG_INS)),
    *(("cusp", likelihood) for likelihood in ("probit", "ordinal", "count")),
]


def data_for(likelihood):
    data = torchfa.simulate(80, 8, 2, likelihood=likelihood, seed=0).data
    return data + 10 * (likelihood == "gaussian")  # BeG needs positive values


def finished_run(prior, likelihood, graph, **settings):
    sampler = torchfa.Sampler(data_for(likelihood), prior, likelihood=likelihood, **settings)
    gibbs = Gibbs(sampler.state, sampler.schedule, graph=graph)
    gibbs.run([sampler.trace])
    return sampler, gibbs


def quick_fit(data, prior="cusp", **settings):
    short = {"chains": 2, "warmup": 30, "draws": 20, "seed": 0, "device": "cpu", "progress": False}
    return torchfa.fit(data, prior, **{**short, **settings})


def joint_draw(prior, data=None, chains=5, seed=0, **settings):
    """A state drawn from the joint distribution of the parameters and the data."""
    state = tiny_sampler(prior, data, chains=chains, seed=seed, **settings).state
    state.update(prior.draw_parameters(state))
    state.update(prior.draw_data(state))
    return state


def values_of(state, **changes):
    values = {name: state[name] for name in state.variables} | changes
    return {name: value.numpy() for name, value in values.items()}


def spy(stream, method):
    """Record the arguments and the result of each call to one method of a random stream."""
    calls, original = [], getattr(stream, method)

    def record(*arguments):
        kept = [each.clone() if hasattr(each, "clone") else each for each in arguments]
        result = original(*arguments)
        calls.append((*kept, result.clone()))
        return result

    setattr(stream, method, record)
    return calls


def assert_same_draws(first, second):
    for name, group in first.to_datatree().children.items():
        xr.testing.assert_equal(group.dataset, second.to_datatree()[name].dataset)

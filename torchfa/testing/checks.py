"""Everything that a prior must get right, in one call."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from torchfa.priors import Prior
from torchfa.priors.registry import resolve_prior
from torchfa.sampler import Sampler
from torchfa.samplers import Gibbs, NonFiniteError, State
from torchfa.samplers.graph import HostWaits
from torchfa.testing.densities import check_log_prob
from torchfa.testing.geweke import check_geweke, tiny_sampler


def check_prior(prior: str | Prior, data: Any = None, **settings: Any) -> None:
    """Raise an AssertionError that names the fault, unless `prior` passes every check.

    `data` is a tiny table, for priors that need a certain shape. `settings` go to `Sampler`.
    """
    prior = resolve_prior(prior)
    check_contract(prior, data, **settings)
    check_seeding(prior, data, **settings)
    check_log_prob(prior, data, **settings)
    check_geweke(prior, data, **settings)
    check_capture(prior, data, **settings)


def check_contract(prior: Prior, data: Any = None, **settings: Any) -> None:
    """Each step returns known names with the right shapes and kinds, and writes into nothing."""
    try:
        sampler = _short_sampler(prior, data, settings)
        state = sampler.state
        Gibbs(state, sampler.schedule).run()
    except (KeyError, ValueError, TypeError, NonFiniteError) as error:
        raise AssertionError(error.args[0]) from error
    except RuntimeError as error:
        if "size of tensor" in str(error):
            error.add_note(
                "Tensors are (chain, variable, factor): give a per-column one [:, None]."
            )
        raise
    for step in sampler.schedule[-1].steps:
        before = {name: (state[name], state[name].clone()) for name in state.variables}
        with torch.inference_mode():
            values = step.update(state)
        for name, (tensor, copy) in before.items():
            if not tensor.equal(copy):
                raise AssertionError(
                    f"The step {step.name!r} writes into state[{name!r}]. Return a new tensor."
                )
            if name in values and values[name].is_floating_point() > tensor.is_floating_point():
                raise AssertionError(
                    f"The step {step.name!r} returns floats for {name!r}, which is {tensor.dtype}."
                )
        state.update(values)


def check_seeding(prior: Prior, data: Any = None, **settings: Any) -> None:
    """The same seed gives the same run, from warm-up on, whatever torch's global generator does."""
    states = []
    for global_seed in (0, 1):
        sampler = _short_sampler(prior, data, settings)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(global_seed)
            Gibbs(sampler.state, sampler.schedule).run()
        states.append(sampler.state)
    first, second = states
    if differing := [name for name in first.variables if not first[name].equal(second[name])]:
        raise AssertionError(
            f"Two runs with one seed differ in {', '.join(differing)}. Draw only from "
            "state.random, and keep nothing on the prior that changes during a run."
        )


def check_capture(prior: Prior, data: Any = None, **settings: Any) -> None:
    """The sampling sweep runs on the meta device and never waits for the host."""
    sampler = _short_sampler(prior, data, settings)
    Gibbs(sampler.state, sampler.schedule).run()
    real = sampler.state
    state = State(
        _on_meta(real.data),
        real.variables.values(),
        real.sizes,
        chains=real.chains,
        device="meta",
        dtype=real.dtype,
    )
    for step in sampler.schedule[-1].steps:
        try:
            with HostWaits() as waits:
                state.update(step.update(state))
        except RuntimeError as error:
            waits.found.append(str(error))
        if waits.found:
            raise AssertionError(
                f"The step {step.name!r} cannot be captured in a CUDA graph: {waits.found[0]}. "
                "Use torch.where and masks, and make tensors on state.device."
            )


def _short_sampler(prior: Prior, data: Any, settings: dict[str, Any]) -> Sampler:
    short = {"chains": 2, "warmup": 20, "draws": 5, "seed": 0, "dtype": torch.float32}
    return tiny_sampler(prior, data, **{**short, **settings})


def _on_meta(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to("meta")
    if isinstance(value, dict):
        return {key: _on_meta(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return dataclasses.replace(value, **_on_meta(fields))
    return value

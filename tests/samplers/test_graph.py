"""Graph replay. Without a GPU, a tape of the recorded operations stands in for the graph."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchfa
from torchfa.samplers import Gibbs, Step
from torchfa.samplers.graph import GraphRunner, HostWaits


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it replays operations on the same memory and runs none of the Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view or not any(
            torch._C._is_alias_of(r, args[0]) for r in tree_leaves(result)
        ):
            self.operations.append((func, args, kwargs or {}, result))
        return result

    def replay(self):
        for func, args, kwargs, result in self.operations:
            for old, new in zip(
                tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True
            ):
                if isinstance(old, torch.Tensor) and not torch._C._is_alias_of(old, new):
                    old.copy_(new)


def capture_on_tape(state, sweep, earlier):
    generators = [state.random.generator, state.row_random.generator]
    positions = [generator.get_state() for generator in generators]
    before = [(state[name], state[name].clone()) for name in state.variables]
    with Tape() as tape:
        sweep()
    for generator, position in zip(generators, positions, strict=True):
        generator.set_state(position)
    for buffer, value in before:
        buffer.copy_(value)
    return tape.replay


def make_gibbs(prior, device, graph):
    data = torchfa.simulate(60, 12, 2, seed=0).data
    settings = {"chains": 2, "warmup": 60, "draws": 20, "seed": 0, "dtype": torch.float64}
    sampler = torchfa.Sampler(data, prior, device=device, **settings)
    gibbs = Gibbs(sampler.state, sampler.schedule, graph=graph)
    if graph and device.type == "cpu":
        gibbs.runner = GraphRunner(sampler.state, capture_on_tape)
    return gibbs


@pytest.mark.parametrize("prior", ["cusp", "mgp"])
def test_replay_gives_the_draws_of_an_eager_run(prior, device):
    eager, replayed = make_gibbs(prior, device, False), make_gibbs(prior, device, True)
    with HostWaits():  # as on the tape, kernels take no shortcuts that look at values
        eager.run()
    replayed.run()
    assert replayed.runner.replays > 50
    for name in eager.state.variables:
        torch.testing.assert_close(replayed.state[name], eager.state[name], atol=1e-5, rtol=1e-5)


def test_a_step_that_waits_for_the_host_runs_eagerly_and_says_so(device):
    gibbs = make_gibbs("cusp", device, True)
    peek = Step(
        "peek", lambda state: {"noise_rate": state["noise_rate"] * bool(state["noise_rate"][0])}
    )
    gibbs.schedule.insert_after("noise", peek)
    with pytest.warns(UserWarning, match="'peek' waits for the host"):
        gibbs.run()
    assert gibbs.runner.replays == 0


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize(
    "operation",
    [
        torch.linalg.cholesky,
        torch.linalg.inv,
        torch.linalg.eigh,
        torch.linalg.svd,
        lambda x: torch.linalg.solve(x, x),
        lambda x: x[x > 0],
        lambda x: bool(x.sum()),
        lambda x: torch.tensor([1.0, 2.0]),
    ],
)
def test_operations_that_wait_for_the_host_are_found(operation, inference):
    with torch.inference_mode(inference), HostWaits() as waits:
        operation(torch.eye(2))
    assert waits.found

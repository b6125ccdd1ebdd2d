"""Replaying a sweep as a CUDA graph: one launch in place of a thousand."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from torchfa.samplers.faults import Checksums, run_steps
from torchfa.samplers.schedule import Step
from torchfa.samplers.state import State

# Operations that read a value back from a CUDA device, to branch on it or to size their result.
_WAITING = frozenset(
    {
        *("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose"),
        *("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount"),
        *("_linalg_check_errors", "_linalg_eigh", "linalg_eigh", "linalg_eigvalsh", "linalg_eig"),
        *("_linalg_svd", "linalg_svd", "linalg_svdvals", "linalg_pinv", "linalg_lstsq"),
        *("linalg_cholesky", "linalg_inv", "linalg_solve", "cholesky_solve", "cholesky_inverse"),
    }
)


class HostWaits(TorchDispatchMode):
    """Collects, in `found`, the operations run under it that a CUDA graph cannot hold."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        result = func(*args, **(kwargs or {}))
        if name in _WAITING:
            self.found.append(name)
        elif name in ("index", "index_put", "index_put_"):
            if any(index is not None and index.dtype == torch.bool for index in args[1]):
                self.found.append("boolean indexing")
        elif name == "lift_fresh" and result.ndim > 0:
            self.found.append("a tensor made from host values")
        elif name in ("to", "_to_copy", "copy_"):
            source = args[1] if name == "copy_" else args[0]
            if isinstance(source, Tensor) and source.device != result.device:
                self.found.append("a copy between devices")
        return result


def capture_cuda(state: State, sweep: Callable[[], None], earlier: Any) -> Callable[[], None]:
    """Record the kernels of `sweep` without running them; return the function that runs them.

    Graphs run one at a time, so this one shares its temporaries' memory with an `earlier` result.
    """
    pool = None if earlier is None else earlier.__self__.pool()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(state.device):
        for stream in (state.random, state.row_random):
            graph.register_generator_state(stream.generator)
        with torch.cuda.graph(
            graph, pool, _capture_stream(state.device), capture_error_mode="thread_local"
        ):
            sweep()
    return graph.replay


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class GraphRunner:
    """Runs lists of steps like `run_steps`, from one graph per list.

    A graph reads and writes fixed buffers, which stand in for the state's tensors. A list runs
    eagerly the first time, which starts the CUDA libraries and shows whether it can be captured.
    """

    def __init__(self, state: State, capture: Callable = capture_cuda) -> None:
        self.state = state
        self.replays = 0
        self._capture = capture
        self._eager = False
        self._data = state.data
        self._buffers: dict[str, Tensor] = {}
        self._rehearsed: set[tuple[Step, ...]] = set()
        self._graphs: dict[tuple[Step, ...], tuple[Callable[[], None], Checksums]] = {}

    def __call__(self, steps: Sequence[Step]) -> Checksums:
        if self._eager:
            return run_steps(self.state, steps)
        key = tuple(steps)
        self._load_buffers()
        if key not in self._rehearsed:
            return self._rehearse(key)
        if key not in self._graphs:
            try:
                self._graphs[key] = self._record(key)
            except RuntimeError as error:
                self._give_up(f"capture failed ({error})")
                return run_steps(self.state, steps)
        replay, (sources, sums) = self._graphs[key]
        replay()
        self.replays += 1
        return Checksums(sources, sums.clone())

    def _rehearse(self, steps: tuple[Step, ...]) -> Checksums:
        parts = []
        for step in steps:
            with HostWaits() as waits:
                parts.append(run_steps(self.state, [step]))
            if waits.found and not self._eager:
                self._give_up(f"the step {step.name!r} waits for the host ({waits.found[0]})")
        self._rehearsed.add(steps)
        self._load_buffers()
        parts = [part for part in parts if part.sources] or parts
        sources = [source for part in parts for source in part.sources]
        return Checksums(sources, torch.cat([part.sums for part in parts]))

    def _record(self, steps: tuple[Step, ...]) -> tuple[Callable[[], None], Checksums]:
        checksums = []

        def sweep() -> None:
            checksums.append(run_steps(self.state, steps))
            self._store()

        try:
            earlier = next((replay for replay, _ in self._graphs.values()), None)
            return self._capture(self.state, sweep, earlier), checksums[0]
        finally:
            # Tensors made during capture hold no values yet.
            self.state.update(self._buffers)

    def _load_buffers(self) -> None:
        """Move the state into the buffers; start afresh if its shapes or its data have changed."""
        state = self.state
        shapes = {name: buffer.shape for name, buffer in self._buffers.items()}
        if state.data is self._data and shapes == {n: state[n].shape for n in state.variables}:
            self._store()
        else:
            self._data = state.data
            self._buffers = {name: state[name].clone() for name in state.variables}
            self._graphs.clear()
            self._rehearsed.clear()
        state.update(self._buffers)

    def _store(self) -> None:
        changed = {
            name: self.state[name]
            for name, buffer in self._buffers.items()
            if self.state[name] is not buffer
        }
        # A new value may be a view of a buffer that is about to be overwritten.
        owned = {buffer.untyped_storage().data_ptr() for buffer in self._buffers.values()}
        for name, value in changed.items():
            if value.untyped_storage().data_ptr() in owned:
                changed[name] = value.clone()
        for name, value in changed.items():
            self._buffers[name].copy_(value)

    def _give_up(self, reason: str) -> None:
        self._eager = True
        self._graphs.clear()
        warnings.warn(f"Running without a CUDA graph, which is slower: {reason}.", stacklevel=2)

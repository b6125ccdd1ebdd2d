"""Saving a run as it goes, so that it resumes to the very draws of an unbroken one.

The folder holds `state_N.pt`, the state after N sweeps, for the last two N; and `draws_N.pt`, the
draws made since the save before. Each file is written under another name and then renamed.
"""

import dataclasses
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torchfa.samplers.gibbs import Gibbs, Sweep
from torchfa.samplers.processes import Processes
from torchfa.samplers.state import State
from torchfa.samplers.trace import Trace

FORMAT_VERSION = 2
SECONDS_BETWEEN_SAVES = 5.0
_TIME_SHARE = 0.03
_SWEEPS_BETWEEN_VOTES = 5


class Checkpoint:
    """A callback that saves `gibbs` and `trace`. Put it last, and call `resume` first.

    A checkpoint resumes only under equal `settings`, in which None matches anything. `notes` is
    saved and restored with it. `together` are processes that must save at the same sweeps.
    """

    def __init__(
        self,
        folder: Path,
        gibbs: Gibbs,
        trace: Trace,
        settings: dict[str, Any],
        together: Processes,
    ) -> None:
        self.folder, self.gibbs, self.trace, self.settings = folder, gibbs, trace, settings
        self.notes: dict[str, str] = {}
        self._together, self._first_data = together, gibbs.state.data
        self._saved: list[int] = []
        self._draw_files: list[str] = []
        self._saved_draws = self._signal = 0
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def resume(self) -> None:
        """Take up the newest checkpoint that is whole, if there is one."""
        numbers = {int(path.stem.split("_")[1]) for path in self.folder.glob("state_*.pt")}
        for number in sorted(set.intersection(*self._together.gather(numbers)), reverse=True):
            saved = self._read(f"state_{number}.pt")
            if saved is not None:
                self._refuse_differences(saved)
            whole = saved is not None and all(map(self._read, saved["draw_files"]))
            if all(self._together.gather(whole)):
                self._restore(saved, number)
                return

    def __call__(self, state: State, sweep: Sweep) -> None:
        last = sweep.number + 1 == self.gibbs.schedule.sweeps
        if self._together.count > 1 and sweep.number % _SWEEPS_BETWEEN_VOTES and not last:
            return
        votes = self._together.gather((self._signal, last or time.monotonic() > self._due))
        stop, due = map(max, zip(*votes, strict=True))
        if stop or due:
            self._save(sweep.number + 1)
        if stop:
            raise KeyboardInterrupt if stop == signal.SIGINT else SystemExit(128 + stop)

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Hold Ctrl-C and SIGTERM back until the sweep is over and saved; a second one is not."""

        def hold(number: int, frame: object) -> None:
            self._signal = number
            signal.signal(number, previous[number])

        held = (
            (signal.SIGINT, signal.SIGTERM)
            if threading.current_thread() is threading.main_thread()
            else ()
        )
        previous: dict[int, Any] = {
            each: signal.signal(each, hold) or signal.SIG_DFL for each in held
        }
        try:
            yield
        finally:
            for each, handler in previous.items():
                signal.signal(each, handler)

    def _save(self, number: int) -> None:
        self.gibbs.faults.check()
        started, state, files = time.monotonic(), self.gibbs.state, list(self._draw_files)
        try:
            if len(self.trace) > self._saved_draws:
                files.append(f"draws_{number}.pt")
                self._write(files[-1], self.trace.export(self._saved_draws))
            record = {
                "format": FORMAT_VERSION,
                "settings": self.settings,
                "notes": self.notes,
                "draws": self.trace.draws,
                "draw_files": files,
                "state": state.export(),
                "data": _changes(state.data, self._first_data),
            }
            self._write(f"state_{number}.pt", record)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
            warnings.warn(f"No checkpoint could be saved in '{self.folder}': {error}", stacklevel=2)
            saved = False
        else:
            saved, self._draw_files, self._saved_draws = True, files, len(self.trace)
        if all(self._together.gather(saved)):
            self._saved = [*self._saved[-1:], number]
            kept = {*files, *(f"state_{each}.pt" for each in self._saved)}
            for pattern in ("state_*.pt*", "draws_*.pt*"):
                for path in self.folder.glob(pattern):
                    if path.name not in kept:
                        path.unlink(missing_ok=True)
        self._due = started + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / _TIME_SHARE)

    def _write(self, name: str, content: dict) -> None:
        partial = self.folder / f"{name}.{os.getpid()}.partial"
        try:
            with partial.open("wb") as file:
                torch.save(content, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.folder / name)
        finally:
            partial.unlink(missing_ok=True)

    def _read(self, name: str) -> Any:
        try:
            return torch.load(self.folder / name, "cpu", weights_only=True)
        except PermissionError:
            raise
        except Exception:  # damage shows as one of many errors, by where the file was cut
            warnings.warn(
                f"'{self.folder / name}' is damaged; resuming from before it.", stacklevel=2
            )
            return None

    def _refuse_differences(self, saved: Mapping[str, Any]) -> None:
        if saved["format"] > FORMAT_VERSION:
            raise ValueError(f"'{self.folder}' was saved by a later torchfa. Upgrade to resume it.")
        if saved["format"] == 1:
            warnings.warn(
                f"The checkpoint in '{self.folder}' is too old to say whether its schedule had "
                "been edited. If it had, make the same edits or choose another folder.",
                stacklevel=2,
            )
            saved["settings"]["steps"] = self.settings["steps"]
        differences = []
        for name in dict.fromkeys([*self.settings, *saved["settings"]]):
            old, new = saved["settings"].get(name, b""), self.settings.get(name, b"")
            if new is not None and new != old:
                digest = isinstance(new, bytes) or isinstance(old, bytes)
                differences.append(f"other {name}" if digest else f"{name} {old}, not {new}")
        if saved["draws"] > self.trace.draws:
            differences.append(f"draws {saved['draws']}, which can be raised but not lowered")
        if differences:
            raise ValueError(
                f"The checkpoint in '{self.folder}' is of a run with {'; '.join(differences[:3])}. "
                "Repeat that run, or choose another folder."
            )

    def _restore(self, saved: Mapping[str, Any], number: int) -> None:
        state = self.gibbs.state
        state.data = _changed(self._first_data, saved["data"], state.device)
        state.restore(saved["state"])
        for name in saved["draw_files"]:
            self.trace.restore(state, self._read(name))
        self.gibbs.done, self._saved = number, [number]
        self.settings, self.notes = saved["settings"], saved["notes"]
        self._draw_files, self._saved_draws = saved["draw_files"], len(self.trace)


def _changes(new: Any, old: Any) -> tuple[str, Any]:
    """How a stage has changed the data, in a form that is small and loads without code."""
    if new is old:
        return "fields", {}
    if dataclasses.is_dataclass(new) and type(new) is type(old):
        names = (field.name for field in dataclasses.fields(new))
        return "fields", {name: _changes(getattr(new, name), getattr(old, name)) for name in names}
    if (
        isinstance(new, Tensor)
        and isinstance(old, Tensor)
        and new.dtype != old.dtype
        and new.shape == old.shape
    ):
        return "dtype", new.dtype
    return "value", new


def _changed(old: Any, changes: tuple[str, Any], device: torch.device) -> Any:
    kind, change = changes
    if kind == "fields":
        fields = {name: _changed(getattr(old, name), each, device) for name, each in change.items()}
        return dataclasses.replace(old, **fields) if fields else old
    if kind == "dtype":
        return old.to(change)
    return change.to(device) if isinstance(change, Tensor) else change

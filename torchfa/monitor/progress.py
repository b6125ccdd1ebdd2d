"""A progress bar with the time left."""

from tqdm.auto import tqdm

from torchfa.samplers import State, Sweep


class Progress:
    def __init__(self, sweeps: int, title: str, done: int = 0) -> None:
        self._bar = tqdm(
            total=sweeps, initial=done, desc=title, unit=" sweeps", mininterval=0.5, smoothing=0.1
        )

    def __call__(self, state: State, sweep: Sweep) -> None:
        self._bar.set_postfix_str(sweep.stage.name, refresh=False)
        self._bar.update(sweep.number + 1 - self._bar.n)

    def close(self) -> None:
        self._bar.close()

"""A training script: a large table, many chains on a GPU, a callback and TensorBoard."""

import argparse
from pathlib import Path

import torchfa
from torchfa.priors import MGP
from torchfa.samplers import State, Sweep

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=5000)
parser.add_argument("--variables", type=int, default=2000)
parser.add_argument("--factors", type=int, default=20)
parser.add_argument("--chains", type=int, default=16)
parser.add_argument("--draws", type=int, default=1000)
parser.add_argument("--device", default="cuda")
parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
options = parser.parse_args()


def announce(state: State, sweep: Sweep) -> None:
    # Reading a value waits for the GPU, so do it seldom.
    if sweep.position == 0:
        best = state["log_likelihood"].max().item()
        print(f"{sweep.stage.name}: {state.sizes['factor']} columns, log likelihood {best:.0f}")


truth = torchfa.simulate(options.rows, options.variables, options.factors, seed=0)
sampler = torchfa.Sampler(
    truth.data, MGP(), chains=options.chains, draws=options.draws, seed=0, device=options.device
)
print(sampler.schedule)
posterior = sampler.run(log_dir=options.out, progress=False, callbacks=[announce])
posterior.save(options.out / "posterior.nc")
print(posterior.summary())

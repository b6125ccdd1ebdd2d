"""Time per chain-sweep by prior, likelihood and number of chains; the cost of logs and saves."""

import importlib
import tempfile
import time
import warnings
from collections.abc import Iterator

import torchfa
from benchmarks.measure import report, timed_fit
from torchfa.priors import CUSP


def by_model() -> Iterator[dict]:
    cases = [(prior, "gaussian") for prior in ("cusp", "mgp", "sis", "flexmsfa")]
    for prior, likelihood in cases + [("cusp", name) for name in ("probit", "ordinal", "count")]:
        data = torchfa.simulate(300, 60, 5, loading_sd=0.6, likelihood=likelihood, seed=100).data
        row: dict = {"prior": prior, "likelihood": likelihood}
        for chains in (1, 4, 64):
            marks: list[float] = []
            torchfa.fit(
                data,
                prior,
                likelihood=likelihood,
                chains=chains,
                warmup=20,
                draws=30,
                progress=False,
                callbacks=[lambda *_, marks=marks: marks.append(time.perf_counter())],
            )
            row[f"{chains} chains"] = 1000 * (marks[-1] - marks[-31]) / 30 / chains
        yield row


def large_probit() -> Iterator[dict]:
    truth = torchfa.simulate(4000, 622, 10, likelihood="probit", n_covariates=6, seed=100)
    seconds = timed_fit(truth.data, CUSP(10), covariates=truth.covariates, warmup=10, draws=50)[1]
    yield {"ms/chain-sweep": 1000 * seconds / 200}


def monitoring() -> Iterator[dict]:
    data = torchfa.simulate(400, 200, 10, seed=100).data
    importlib.import_module("torchfa.monitor.tensorboard")
    for option in (None, "log_dir", "checkpoint"):
        with tempfile.TemporaryDirectory() as folder:
            settings = {option: folder} if option else {}
            yield {
                "with": option,
                "seconds": timed_fit(data, "cusp", seed=0, draws=2000, **settings)[2],
            }


if __name__ == "__main__":
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    report("ms per chain-sweep at 300 x 60", by_model())
    report("probit 4000 x 622, 7 covariates, 10 factors", large_probit())
    report("a fit of 400 x 200 with 2000 draws", monitoring())

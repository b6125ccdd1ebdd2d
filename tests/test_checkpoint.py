import errno
import os
import signal
import time

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchfa
from tests.support import BUILT_IN, assert_same_draws, quick_fit
from torchfa.samplers import checkpoint

DATA = torchfa.simulate(40, 8, 2, seed=0).data + 10


class PowerCut(Exception):
    pass


def at_sweep(number, action):
    return [lambda state, sweep: sweep.number == number and action()]


def cut_power():
    raise PowerCut


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_TIME_SHARE", float("inf"))


def broken_fit(folder, sweep, data=DATA, **settings):
    with pytest.raises(PowerCut):
        quick_fit(data, checkpoint=folder, callbacks=at_sweep(sweep, cut_power), **settings)


def first_sweep_and_result(folder, data=DATA, **settings):
    numbers = []
    result = quick_fit(
        data,
        checkpoint=folder,
        callbacks=[lambda _, sweep: numbers.append(sweep.number)],
        **settings,
    )
    return numbers[0], result


@pytest.mark.parametrize("prior", BUILT_IN)
def test_a_run_broken_in_every_stage_ends_with_the_same_draws(prior, often, tmp_path, device):
    settings = {"prior": prior, "device": device}
    for sweep in (4, 9, 15, 22, 30, 37):
        broken_fit(tmp_path, sweep, **settings)
    first, resumed = first_sweep_and_result(tmp_path, **settings)
    assert first == 37
    assert_same_draws(resumed, quick_fit(DATA, **settings))


def test_latent_cells_and_raised_precision_resume(often, tmp_path):
    data = DATA.assign(x1=DATA.x1 > 10, x2=DATA.x2.mask(DATA.index < 4), x3=DATA.x4)
    broken_fit(tmp_path, 105, data, warmup=100)
    assert_same_draws(quick_fit(data, warmup=100, checkpoint=tmp_path), quick_fit(data, warmup=100))


def test_a_finished_run_is_extended_even_if_that_thins_it(tmp_path):
    def run(draws, folder, seed):
        sampler = torchfa.Sampler(DATA, warmup=30, draws=draws, seed=seed, device="cpu")
        sampler.trace.budget = 100_000
        return sampler.run(checkpoint=folder, progress=False)

    seed = int(run(15, tmp_path, None).to_datatree().attrs["seed"])
    run(37, tmp_path, None)
    extended = run(100, tmp_path, None)
    assert extended.draws("scores").sizes["draw"] < 30
    assert_same_draws(extended, run(100, None, seed))


@pytest.mark.parametrize("name", ["state_40.pt", "draws_40.pt"])
def test_a_truncated_file_costs_only_itself(often, tmp_path, name):
    broken_fit(tmp_path, 40)
    os.truncate(tmp_path / name, 500)
    with pytest.warns(UserWarning, match="damaged"):
        first, resumed = first_sweep_and_result(tmp_path)
    assert first == 39
    assert_same_draws(resumed, quick_fit(DATA))


def test_a_full_disk_loses_neither_the_run_nor_the_last_checkpoint(often, tmp_path, monkeypatch):
    def no_space(content, file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left"):
        fill = at_sweep(35, lambda: patch.setattr(torch, "save", no_space))
        finished = quick_fit(DATA, checkpoint=tmp_path, callbacks=fill)
    first, resumed = first_sweep_and_result(tmp_path)
    assert first == 35
    assert_same_draws(resumed, finished)


def test_signals_save_first(tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(SystemExit):
        quick_fit(
            DATA,
            checkpoint=tmp_path,
            callbacks=at_sweep(12, lambda: signal.raise_signal(signal.SIGTERM)),
        )
    assert (tmp_path / "state_13.pt").exists()
    partial = quick_fit(
        DATA,
        checkpoint=tmp_path,
        callbacks=at_sweep(39, lambda: signal.raise_signal(signal.SIGINT)),
    )
    assert partial.draws("loadings").sizes["draw"] == 10
    assert first_sweep_and_result(tmp_path)[0] == 40
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": DATA * 2}, "other data"),
        ({"seed": 1}, "seed 0, not 1"),
        ({"prior": "mgp"}, r"prior CUSP\(\), not MGP\(\)"),
        ({"covariates": DATA.x1}, "other covariate design"),
        ({"draws": 5}, "raised but not lowered"),
    ],
)
def test_another_run_is_refused_with_the_difference(tmp_path, change, message):
    quick_fit(DATA, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=message):
        quick_fit(**{"data": DATA, **change}, checkpoint=tmp_path)


def test_a_hyperparameter_that_the_repr_hides_is_compared_too(tmp_path):
    prior = torchfa.priors.CUSP()
    quick_fit(DATA, prior, checkpoint=tmp_path)
    prior.relaxation = -0.5
    with pytest.raises(ValueError, match="relaxation"):
        quick_fit(DATA, prior, checkpoint=tmp_path)


def test_curves_continue_across_a_resume(often, tmp_path):
    broken_fit(tmp_path / "saved", 20, log_dir=tmp_path)
    time.sleep(1)  # TensorBoard reads files in the order of their names, which hold the second
    quick_fit(DATA, checkpoint=tmp_path / "saved", log_dir=tmp_path)
    events = EventAccumulator(str(tmp_path / "fit_1" / "chain_0")).Reload()
    assert [event.step for event in events.Scalars("trace/noise_rate")] == list(range(50))


def test_a_job_too_large_is_refused_with_the_figure():
    with pytest.raises(MemoryError, match=r"needs about \d+\.\d GiB.*Lower chains"):
        torchfa.Sampler(DATA, chains=10**9, draws=1)


def test_an_edited_schedule_does_not_resume_the_default_one(tmp_path):
    table = torchfa.simulate(30, 5, 1, seed=0).data
    quick_fit(table, checkpoint=tmp_path)
    sampler = torchfa.Sampler(table, chains=2, warmup=30, draws=20, seed=0, device="cpu")
    sampler.schedule.replace("shear")
    with pytest.raises(ValueError, match="other steps"):
        sampler.run(checkpoint=tmp_path, progress=False)

import os
from pathlib import Path

import hypothesis
import pytest
import torch

import torchfa

torch.set_num_threads(1)
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("TORCHFA_DATA", "data")).resolve()
    if not folder.is_dir():
        pytest.skip("TORCHFA_DATA does not name a folder of the public data sets")
    return folder


@pytest.fixture(scope="session")
def truth():
    return torchfa.simulate(300, 12, 2, seed=1)


@pytest.fixture(scope="session")
def posterior(truth):
    return torchfa.fit(truth.data, seed=0, device="cpu", progress=False)

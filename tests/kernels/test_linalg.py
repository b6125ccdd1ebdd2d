import pytest
import torch

from torchfa.kernels.linalg import cholesky, counting_recoveries, draw_gaussian, shared_product
from torchfa.kernels.random import RandomStream


@pytest.mark.parametrize("relaxation", [0.0, -0.8])
def test_gaussian_rows_have_their_mean_and_covariance(device, relaxation):
    random = RandomStream(0, device, torch.float64)
    precision = torch.tensor([[2.0, 0.9], [0.9, 1.0]], device=device).double()
    linear = torch.tensor([1.0, -2.0], device=device).double().expand(50_000, 2)
    first = draw_gaussian(random, precision, linear)
    second = draw_gaussian(random, precision, linear, first, relaxation)
    torch.testing.assert_close(second.mean(0), precision.inverse() @ linear[0], atol=0.03, rtol=0)
    torch.testing.assert_close(second.T.cov(), precision.inverse(), atol=0.04, rtol=0)
    correlation = torch.stack([first[:, 0], second[:, 0]]).corrcoef()[0, 1]
    assert correlation.item() == pytest.approx(relaxation, abs=0.02)


def test_a_failed_cholesky_is_nan_in_that_matrix_only():
    factors = cholesky(torch.stack([torch.eye(2), -torch.eye(2)]))
    assert factors[0].equal(torch.eye(2))
    assert factors[1].isnan().all()


def test_shared_product_is_the_plain_product():
    batch, matrix = torch.arange(24.0).view(2, 3, 4), torch.arange(20.0).view(4, 5)
    assert shared_product(batch, matrix).equal(batch @ matrix)


def test_a_matrix_spoilt_by_rounding_is_recovered_and_counted(device):
    column = torch.full((3, 1), 2.0**32, dtype=torch.float64, device=device)
    matrix = column @ column.T + torch.eye(3, device=device)
    with counting_recoveries(count := torch.zeros((), dtype=torch.int64, device=device)):
        factor = cholesky(matrix)
    assert count == 1
    torch.testing.assert_close(factor @ factor.T, matrix, rtol=1e-13, atol=0)

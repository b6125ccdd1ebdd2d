import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import torchfa
from torchfa.data.table import has_labels, numeric_table

COUNTS = np.array([[0, 2, 0], [1, 0, 0], [0, 3, 4], [5, 0, 1]])


@pytest.mark.parametrize(
    "make", [sparse.csr_matrix, sparse.coo_array, lambda a: torch.tensor(a).to_sparse()]
)
def test_what_a_sparse_matrix_leaves_out_is_zero(make):
    np.testing.assert_array_equal(numeric_table(make(COUNTS)), COUNTS)
    assert not has_labels(make(COUNTS))


def test_masked_cells_are_missing():
    masked = np.ma.masked_equal(COUNTS, 3)
    np.testing.assert_array_equal(numeric_table(masked), np.where(COUNTS == 3, np.nan, COUNTS))
    assert masked.data[2, 1] == 3


def test_anndata_keeps_its_labels_in_memory_and_on_disk(tmp_path):
    anndata = pytest.importorskip("anndata")
    expected = pd.DataFrame(COUNTS.astype(float), list("abcd"), list("xyz"))
    data = anndata.AnnData(expected)
    data.X = sparse.csr_matrix(data.X)
    data.write_h5ad(tmp_path / "a.h5ad")
    for each in (data, anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")):
        pd.testing.assert_frame_equal(numeric_table(each), expected)
        assert has_labels(each)


def test_sparse_and_masked_data_fit_and_predict_as_dense_data_do(truth):
    dense = truth.data.to_numpy()[:40]
    settings = {"warmup": 10, "draws": 5, "chains": 1, "seed": 0, "progress": False}
    fitted = torchfa.fit(sparse.csr_array(dense), **settings)
    pd.testing.assert_frame_equal(fitted.loadings(), torchfa.fit(dense, **settings).loadings())
    masked = np.ma.masked_greater(dense[:5], 1.0)
    pd.testing.assert_frame_equal(fitted.predict(masked), fitted.predict(masked.filled(np.nan)))

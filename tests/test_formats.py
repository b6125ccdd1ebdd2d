"""Files that released versions wrote. `python -m tests.test_formats` writes this version's."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchfa
from tests.support import quick_fit
from torchfa.posterior import storage
from torchfa.priors import SIS, BeG, FlexMSFA
from torchfa.samplers import checkpoint

FOLDER = Path(__file__).parent / "formats"
ROWS, COLUMNS = np.arange(24)[:, None], np.arange(5)
# Whole numbers, so that the table is the same to the last bit on any machine.
TABLE = pd.DataFrame(
    20 + ROWS % 6 * (COLUMNS - 1) + ROWS * (COLUMNS + 1) % 7, columns=list("abcde")
)
FITS = {
    "gaussian": {
        "prior": SIS(),
        "likelihood": {"b": "ordinal", "c": "count"},
        "covariates": ROWS % 2,
    },
    "gated": {"prior": FlexMSFA(groups=ROWS[:, 0] // 12)},
    "simplex": {"prior": BeG(n_factors=2)},
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("posterior_*.nc")), ids=lambda path: path.stem)
def test_a_stored_posterior_opens_whole(path):
    posterior, expected = torchfa.load(path), pd.read_csv(path.with_suffix(".csv"), index_col=0)
    np.testing.assert_allclose(posterior.predict(), expected, rtol=1e-4)
    assert posterior.loadings().index.equals(TABLE.columns)
    assert "2 chains x 5 draws" in posterior.summary()


@pytest.mark.filterwarnings("ignore:.*too old to say")
@pytest.mark.parametrize("folder", sorted(FOLDER.glob("checkpoint_*")), ids=lambda path: path.stem)
def test_a_stored_checkpoint_resumes(folder, tmp_path):
    copy, sweeps = shutil.copytree(folder, tmp_path / "copy"), []
    resumed = quick_fit(
        TABLE, draws=8, checkpoint=copy, callbacks=[lambda _, sweep: sweeps.append(sweep.number)]
    )
    assert sweeps == [35, 36, 37]
    assert resumed.draws("loadings").sizes["draw"] == 8


def test_the_present_formats_have_their_files():
    assert len(list(FOLDER.glob(f"posterior_{storage.FORMAT_VERSION}_*.nc"))) == len(FITS)
    assert (FOLDER / f"checkpoint_{checkpoint.FORMAT_VERSION}").is_dir()


if __name__ == "__main__":
    for family, settings in FITS.items():
        path = FOLDER / f"posterior_{storage.FORMAT_VERSION}_{family}.nc"
        (fitted := quick_fit(TABLE, draws=5, **settings)).save(path)
        fitted.predict().to_csv(path.with_suffix(".csv"), float_format="%.7g")
    quick_fit(TABLE, draws=5, checkpoint=FOLDER / f"checkpoint_{checkpoint.FORMAT_VERSION}")

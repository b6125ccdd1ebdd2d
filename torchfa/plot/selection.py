"""What to show of a fit: which variables, in which order, and beside which of the user's labels."""

from typing import Any

import numpy as np
import pandas as pd

from torchfa.data.design import Design, join
from torchfa.data.table import listing
from torchfa.options import whole_number
from torchfa.posterior.posterior import Labels, Posterior

_SAMPLED_DRAWS = 100


def family(posterior: Posterior) -> str:
    return posterior._fit.attrs["family"]


def has_sparse_loadings(posterior: Posterior) -> bool:
    return family(posterior) == "gaussian" and posterior._fit.attrs["symmetry"] != "rotation"


def all_factors(posterior: Any, answer: str) -> pd.DataFrame:
    """The "loadings" or "scores" of the shared factors, and then of any specific ones."""
    names = [answer, f"specific_{answer}"] if posterior.n_specific_factors else [answer]
    return pd.concat([getattr(posterior, name)() for name in names], axis=1)


def unitless(posterior: Posterior, loadings: pd.DataFrame) -> pd.DataFrame:
    """Loadings over each variable's sd; for mixtures, each signature's share of the variable."""
    if family(posterior) == "simplex":
        return loadings.div(loadings.sum(axis=1), axis=0).fillna(0)
    blocks = posterior._fit.blocks("loadings", "noise_variance", most=_SAMPLED_DRAWS)
    variances = np.concatenate([np.square(each).sum(-1) + noise for each, noise in blocks])
    return loadings.div(np.sqrt(variances.mean(0)), axis=0)


def chosen_variables(posterior: Posterior, variables: Labels, most: int) -> np.ndarray:
    """The positions of `variables`, or of the `most` strongest, in order of their main factor."""
    if variables is not None:
        if not len(variables):
            raise ValueError("variables is empty. Name some, or leave it out for the strongest.")
        return posterior._positions(variables)
    most = whole_number("most", most, 1)
    loadings = unitless(posterior, all_factors(posterior, "loadings")).to_numpy()
    strength = np.abs(loadings)
    if not strength.size:
        return np.arange(min(most, len(strength)))
    if family(posterior) == "simplex":  # in a faint variable, a large share may be noise
        strength *= 1 - posterior.variance_explained(by_variable=True)[["noise"]].to_numpy()
    # The factors take turns to pick, so that a weak one is not crowded out.
    picks = pd.unique(np.argsort(-strength, axis=0, kind="stable").ravel())[:most]
    main = strength[picks].argmax(1)
    return picks[np.lexsort((-loadings[picks, main], main))]


def subset_note(posterior: Posterior, variables: Labels, shown: int) -> str:
    """The second line of a title, if the plot left variables out unasked."""
    total = len(posterior._fit.variables)
    if variables is not None or shown == total:
        return ""
    return f"\n{shown} of {total:,} variables: the strongest on each factor"


def trait_design(posterior: Posterior, traits: Any) -> Design:
    """The traits that were passed, or else those of the fit, if it had any."""
    fit = posterior._fit
    if traits is not None:
        return Design.of(_joined(traits, fit.variables, "traits"), "traits")
    if "trait_effects" not in fit.arrays:
        return Design(pd.DataFrame(index=fit.variables), {})
    table = pd.DataFrame(fit.constant("trait_design"), fit.variables, fit.labels("trait"))
    return Design(table, fit.terms("trait"))


def group_labels(posterior: Any, groups: Any, index: pd.Index) -> pd.Series | None:
    """One label for each of `index`: from `groups`, or else from the fit, if it had several."""
    if groups is not None:
        frame = _joined(groups, index, "groups")
        if frame.shape[1] != 1:
            raise ValueError(f"groups must be one column. Choose from {listing(frame.columns)}.")
        return frame.iloc[:, 0]
    if family(posterior) != "gated" or len(posterior.groups) == 1:
        return None
    names = posterior.groups.to_flat_index()
    labels = pd.Categorical.from_codes(posterior._fit.constant("row_group"), names)
    return pd.Series(labels, index, name=names.name)


def levels(labels: pd.Series | None, rows: int, most: int) -> tuple[np.ndarray, list[Any]]:
    """A code for each label, and the name of each code. Past `most`, the rarest are pooled."""
    if labels is None:
        return np.zeros(rows, int), ["all"]
    codes, found = pd.factorize(labels, sort=True, use_na_sentinel=False)
    names = ["missing" if pd.isna(name) is True else name for name in found]
    if len(names) <= most:
        return codes, names
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: most - 1])
    pooled = np.where(np.isin(codes, kept), kept.searchsorted(codes), len(kept))
    return pooled, [*(names[code] for code in kept), f"{len(names) - len(kept)} others"]


def _joined(side: Any, index: pd.Index, name: str) -> pd.DataFrame:
    """By label, unless the fit had bare positions and `side` has labels of another kind."""
    by_label = not index.equals(pd.RangeIndex(len(index))) or (
        isinstance(side, pd.Series | pd.DataFrame) and bool(index.isin(side.index).all())
    )
    return join(side, index, by_label, name)

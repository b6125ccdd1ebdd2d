"""How the chains behaved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchfa.plot import canvas
from torchfa.plot.selection import family
from torchfa.posterior import Posterior
from torchfa.posterior.diagnostics import entry_labels

_DEFAULT_TRACES = 6
_MOST_NAMED_CHAINS = 10


def traces(
    posterior: Posterior, names: str | Sequence[str] | None = None, *, ax: Any = None
) -> Figure:
    """Each chain's draws in order; by default, of the quantities with the largest R-hat.

    `names` are written as in `posterior.diagnostics()`, such as "noise_variance[x3]". `ax` is one
    Axes for each name.
    """
    table = posterior.diagnostics()
    table = table[~table.index.duplicated()]
    panels = None if ax is None else list(np.ravel(ax))
    if names is None:
        names = _least_settled(table, _DEFAULT_TRACES if panels is None else len(panels))
    names = [names] if isinstance(names, str) else list(names)
    if not names or (panels is not None and len(panels) != len(names)):
        raise ValueError("traces needs at least one name, and one Axes in `ax` for each name.")
    series = [_series(posterior, name) for name in names]
    panels = panels or _grid(len(names))
    for panel, name, draws in zip(panels, names, series, strict=True):
        panel.set_prop_cycle(color=canvas.palette(draws.shape[1]))
        lines = canvas.axes(panel, 0, 0).plot(draws.index, draws.values, lw=0.7, alpha=0.8)
        title = canvas.plain(name, 64)
        if name in table.dropna().index:
            title += "\nR-hat {r_hat:.2f}, ESS {ess_bulk:.0f}".format(**table.loc[name])
        panel.set_title(title, loc="left", fontsize=canvas.SMALL)
        panel.set_xlabel("draw", fontsize=canvas.SMALL)
        panel.tick_params(labelsize=canvas.SMALL)
        if (draws % 1 == 0).all(axis=None):
            panel.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    _name_chains(panels[:2][-1], lines)
    return canvas.figure_of(panels[0])


def n_factors(posterior: Posterior, *, specific: bool = False, ax: Axes | None = None) -> Figure:
    """The posterior of the number of factors, with each chain's part of it.

    `specific` counts FlexMSFA's specific factors in place of the shared ones.
    """
    gated = family(posterior) == "gated"
    if specific and not gated:
        raise posterior._meaningless("`specific`", "all rows share its factors. Use FlexMSFA")
    visits = _visits(posterior, "n_specific_factors" if specific else "n_factors")
    shares = visits / visits.sum()
    ax = canvas.axes(ax, 5, 2.8)
    counts, colours = np.arange(shares.shape[1]), canvas.palette(len(shares))
    bars = [
        ax.bar(counts, share, bottom=top - share, color=colour)
        for share, top, colour in zip(shares, shares.cumsum(0), colours, strict=True)
    ]
    seen = counts[visits.any(0)]
    kind = "specific " if specific else "shared " if gated else ""
    ax.set(xlim=(max(seen[0] - 1.5, -0.5), seen[-1] + 1.5), ylim=(0, 1))
    ax.set(xlabel=f"number of {kind}factors", ylabel="probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _name_chains(ax, bars)
    return canvas.figure_of(ax)


def _visits(posterior: Posterior, name: str) -> np.ndarray:
    """(chain, count): the sweeps spent at each count, from zero."""
    if "count_visits" in posterior._fit.arrays:  # the count was settled before the kept draws
        return np.pad(posterior.draws("count_visits").values[:, 0], ((0, 0), (1, 0)))
    counts = posterior.draws(name).values.astype(int)
    return np.stack([np.bincount(chain, minlength=counts.max() + 1) for chain in counts])


def _least_settled(table: pd.DataFrame, count: int) -> list[str]:
    """The worst entry of each kind of quantity, then the second worst of each, and so on."""
    names = table.sort_values("r_hat", ascending=False, kind="stable").index.to_series()
    place = names.groupby(names.str.partition("[")[0].to_numpy()).cumcount()
    return list(place.sort_values(kind="stable").index[:count])


def _series(posterior: Posterior, name: str) -> pd.DataFrame:
    """Draws by chains, for one entry of one quantity."""
    quantity = name.partition("[")[0]
    array = posterior.draws(quantity)
    known = entry_labels(quantity, array, range(array[0, 0].size))
    if name not in known:
        raise ValueError(f"{name!r} does not name one number. Write it like {known[0]!r}.")
    values = array.values.reshape(*array.shape[:2], -1)[..., known.index(name)]
    return pd.DataFrame(values.T.astype(float), array["draw"].values)


def _grid(count: int) -> list[Axes]:
    columns, rows = min(count, 2), (count + 1) // 2
    figure = canvas.Picture(4.5 * columns + 0.8, 1.9 * rows)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _name_chains(ax: Axes, handles: Sequence[Any]) -> None:
    if 1 < len(handles) <= _MOST_NAMED_CHAINS:
        canvas.legend(ax, handles, range(len(handles)), "chain")

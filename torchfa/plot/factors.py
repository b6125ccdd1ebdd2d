"""What the factors are made of."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchfa.data.design import Design
from torchfa.plot import canvas, selection
from torchfa.posterior.posterior import Labels, Posterior

_TRAIT_INCHES = 0.17


def loadings(
    posterior: Posterior,
    traits: Any = None,
    *,
    variables: Labels = None,
    most: int = 60,
    best_draw: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Variables by factors. A loading that is exactly zero in most draws is blank, with a dot.

    `traits` has a row for each variable, and is drawn alongside; by default it is the fit's `meta`.
    `variables` says which to show and in what order; by default, the `most` strongest.
    `best_draw` shows `map_loadings()`, with that draw's own zeros, in place of the mean.
    """
    at = selection.chosen_variables(posterior, variables, most)
    table = posterior.map_loadings() if best_draw else selection.all_factors(posterior, "loadings")
    table = selection.unitless(posterior, table).iloc[at]
    strips = _strips(selection.trait_design(posterior, traits)).iloc[at]
    if table.empty:
        return canvas.notice(ax, "No factor stands clear of the noise.")
    zero = table.to_numpy() == 0
    dot = "exactly zero"
    if selection.has_sparse_loadings(posterior) and not best_draw:
        zero, dot = posterior.inclusion().to_numpy()[at] < 0.5, "zero in most draws"

    (rows, factors), columns = table.shape, [*table.columns, *strips.columns]
    factor_inches = np.clip(4 / factors, 0.2, 0.6)
    ax = canvas.axes(
        ax,
        canvas.label_room(table.index)
        + max(factor_inches * factors + _TRAIT_INCHES * strips.shape[1], 3)
        + 1.3,
        max(canvas.LINE * rows, 1.6) + canvas.label_room(columns) + 0.8,
    )
    if selection.family(posterior) == "simplex":
        title, unit, colours, limits = "Signatures", "share of the variable", "YlGnBu", (0, 1)
    else:
        title, unit, colours, limits = "Loadings", "loading / sd", "coolwarm", (-1, 1)
    image = canvas.heat_map(ax, np.where(zero, np.nan, table), colours, limits)
    ax.plot(*np.nonzero(zero)[::-1], ".", color="0.55", markersize=2)
    canvas.colour_bar(ax, image, unit + (f"\ndot: {dot}" if zero.any() else ""))

    step = _TRAIT_INCHES / factor_inches
    edges = factors - 0.5 + step * (1 + np.arange(strips.shape[1] + 1))
    if not strips.empty:
        extent = (edges[0], edges[-1], rows - 0.5, -0.5)
        canvas.heat_map(ax, strips.to_numpy(), "Greys", (-0.12, 1.3), extent=extent)
        ax.vlines(edges, -0.5, rows - 0.5, color="white", lw=1)
        ax.set_xlim(-0.5, edges[-1])
    upright = strips.empty and canvas.label_room(columns) + 0.06 < factor_inches
    places = [*range(factors), *(edges[:-1] + step / 2)]
    canvas.label_ticks(ax.xaxis, columns, places, rotation=0 if upright else 90)
    canvas.label_ticks(ax.yaxis, table.index)
    title += " of the best draw" if best_draw else ""
    canvas.title(ax, title + selection.subset_note(posterior, variables, rows))
    return canvas.figure_of(ax)


def _strips(design: Design) -> pd.DataFrame:
    """A column in [0, 1] for each numeric trait, and for each level of the others."""
    strips = {}
    for trait, levels in design.terms.items():
        if levels is None:
            values = design.table[trait].to_numpy()
            strips[trait] = (values - values.min()) / np.ptp(values)
            continue
        contrasts = design.table[[f"{trait}[{level}]" for level in levels[1:]]].to_numpy()
        for level, present in zip(levels, [1 - contrasts.sum(1), *contrasts.T], strict=True):
            strips[f"{trait}: {level}"] = present
    return pd.DataFrame(strips, design.table.index)

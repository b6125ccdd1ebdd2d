"""Which variables go together."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from torchfa.options import whole_number
from torchfa.plot import canvas, selection
from torchfa.posterior.posterior import Labels, Posterior

_POSITIVE, _NEGATIVE = "#b40426", "#3b4cc0"
_WIDEST_EDGE = 3.5
_MOST_LABELS = 100


def correlations(
    posterior: Posterior,
    group: Hashable | None = None,
    *,
    variables: Labels = None,
    most: int = 60,
    ax: Axes | None = None,
) -> Figure:
    """The correlations of `variables`, or of the `most` strongest, with like beside like."""
    matrix = _clustered(posterior.correlation(group, variables=_shown(posterior, variables, most)))
    labels = matrix.index if len(matrix) <= _MOST_LABELS else []
    side = max(canvas.LINE * 0.85 * min(len(matrix), _MOST_LABELS), 3)
    side += canvas.label_room(matrix.index)
    ax = canvas.axes(ax, side + 1.2, side + 0.6)
    image = canvas.heat_map(ax, matrix.to_numpy(), "RdBu_r", (-1, 1), aspect="equal")
    canvas.colour_bar(ax, image, "correlation")
    canvas.label_ticks(ax.xaxis, labels, rotation=90)
    canvas.label_ticks(ax.yaxis, labels)
    note = selection.subset_note(posterior, variables, len(matrix))
    canvas.title(ax, f"Correlations{_within(group)}{note}")
    return canvas.figure_of(ax)


def partial_correlations(
    posterior: Posterior,
    group: Hashable | None = None,
    *,
    variables: Labels = None,
    most: int = 60,
    most_edges: int = 100,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """A graph of the pairs that stay correlated given all the other variables in the fit.

    A pair has an edge if its `prob` interval excludes zero, up to the `most_edges` strongest.
    """
    most_edges = whole_number("most_edges", most_edges, 1)
    shown = _shown(posterior, variables, most)
    matrix = _clustered(posterior.partial_correlation(group, variables=shown), signed=False)
    ends = posterior.interval("partial_correlation", prob, group=group, variables=matrix.index)
    pairs = np.argwhere(np.triu((ends.lower > 0) | (ends.upper < 0), 1))
    weights = matrix.to_numpy()[*pairs.T]
    drawn = np.argsort(np.abs(weights))[-most_edges:]

    radius = max(canvas.LINE * len(matrix) / 4, 1.6)
    reach = radius + canvas.label_room(matrix.index) + 0.2
    ax = canvas.axes(ax, 2 * reach + 1, 2 * reach + 0.7)
    nodes = _draw_ring(ax, matrix.index)
    if len(drawn):
        _draw_chords(ax, nodes[pairs[drawn]], weights[drawn])
    ax.set(xlim=(-reach / radius, reach / radius), ylim=(-reach / radius, reach / radius))
    ax.set_aspect("equal")
    ax.set_axis_off()
    count = f"the {len(drawn)} strongest of " if len(drawn) < len(pairs) else ""
    canvas.title(
        ax,
        f"Partial correlations{_within(group)}"
        f"{selection.subset_note(posterior, variables, len(matrix))}\n"
        f"Edges: {count}{len(pairs)} whose {prob:.0%} interval excludes zero",
    )
    return canvas.figure_of(ax)


def _shown(posterior: Posterior, variables: Labels, most: int) -> pd.Index:
    return posterior._fit.variables[selection.chosen_variables(posterior, variables, most)].unique()


def _within(group: Hashable | None) -> str:
    return "" if group is None else f" in {canvas.plain(group)}"


def _clustered(matrix: pd.DataFrame, signed: bool = True) -> pd.DataFrame:
    if len(matrix) < 3:
        return matrix
    likeness = np.nan_to_num(matrix.to_numpy() if signed else matrix.abs().to_numpy())
    distances = squareform(1 - likeness, checks=False).clip(0)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    return matrix.iloc[order, order]


def _draw_ring(ax: Axes, labels: pd.Index) -> np.ndarray:
    """Place the labels round the unit circle, and return their (node, 2) positions."""
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(labels)) + 0.5) / len(labels)
    nodes = np.c_[np.cos(angles), np.sin(angles)]
    ax.plot(*nodes.T, "o", color="0.25", markersize=4)
    for label, (x, y), degrees in zip(labels, 1.05 * nodes, np.degrees(angles), strict=True):
        ax.text(
            x,
            y,
            canvas.plain(label),
            rotation=degrees + 180 * (x < 0),
            rotation_mode="anchor",
            ha="right" if x < 0 else "left",
            va="center",
            fontsize=canvas.SMALL,
        )
    return nodes


def _draw_chords(ax: Axes, ends: np.ndarray, weights: np.ndarray) -> None:
    """Join `ends` (edge, 2, 2) by curves that bow inwards, so that neighbours' edges show."""
    start, stop = ends[:, :1], ends[:, 1:]
    bend = (start + stop) / 2 * (0.8 - 0.4 * np.linalg.norm(start - stop, axis=-1, keepdims=True))
    along = np.linspace(0, 1, 24)[:, None]
    curves = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * stop
    largest = np.abs(weights).max()
    # Among thousands of variables every partial correlation is tiny, and should look it.
    widths = (_WIDEST_EDGE * np.abs(weights) / max(largest, 0.1)).clip(min=0.3)
    colours = np.where(weights > 0, _POSITIVE, _NEGATIVE)
    ax.add_collection(LineCollection(list(curves), colors=colours, linewidths=widths, alpha=0.65))
    keys = [Line2D([], [], color=c, lw=widths.max(), alpha=0.65) for c in (_POSITIVE, _NEGATIVE)]
    canvas.legend(ax, keys, [f"{largest:+.2g}", f"{-largest:+.2g}"])

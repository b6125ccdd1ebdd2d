"""Where the rows stand on the factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from torchfa.data.table import listing
from torchfa.plot import canvas, selection
from torchfa.posterior import Posterior

_MOST_GROUPS = 20
_MOST_BARS = 400
_MOST_NAMED_ROWS = 50
_WIDTH = 9


def scores(
    posterior: Posterior,
    groups: Any = None,
    *,
    factors: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The rows' scores on one or two `factors`; by default, the first two.

    `groups` has a label or a number for each row. By default they are the groups of the fit.
    """
    table = selection.all_factors(posterior, "scores")
    labels = selection.group_labels(posterior, groups, table.index)
    if factors is not None:
        names = [factors] if isinstance(factors, str) else list(factors)
        if len(names) not in (1, 2) or not set(names) <= set(table.columns):
            raise ValueError(f"factors must name one or two of [{listing(table.columns)}].")
        table = table[names]
    if table.empty:
        return canvas.notice(ax, "No factor stands clear of the noise.")
    ax = canvas.axes(ax, 5 if labels is None else 6.2, 4.4)
    ax.set_xlabel(canvas.plain(table.columns[0]))
    if table.shape[1] == 1:
        _draw_spread(ax, table.iloc[:, 0].to_numpy(), labels)
    else:
        _draw_plane(ax, table, labels)
    return canvas.figure_of(ax)


def inclusion(posterior: Posterior, groups: Any = None, *, ax: Axes | None = None) -> Figure:
    """The probability that each factor acts in each row, with its mean in each group.

    Under FlexMSFA these are the specific factors, and `groups` is by default the fit's. Under SIS
    variables take the place of rows, so `groups` has a label for each variable.
    """
    table = posterior.inclusion()
    labels = selection.group_labels(posterior, groups, table.index)
    if table.empty:
        kind = "specific " if selection.family(posterior) == "gated" else ""
        return canvas.notice(ax, f"No {kind}factor stands clear of the noise.")
    line = _Lineup(table, labels, [-table.mean(axis=1), *(table.to_numpy().T[::-1] < 0.5)])
    ax = canvas.axes(ax, _WIDTH, max(0.4 * table.shape[1], 1.3) + line.label_room + 0.7)
    rows = np.arange(table.shape[1] + 1) - 0.5
    cells = ax.pcolormesh(line.edges, rows, line.bars.T, cmap="Blues", vmin=0, vmax=1)
    cells.set_rasterized(True)
    ax.hlines(rows, 0, len(table), color="white", lw=2)
    ax.set_ylim(rows[-1], rows[0])
    canvas.label_ticks(ax.yaxis, table.columns)
    canvas.colour_bar(ax, cells, "probability")
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    for centre, size, means in zip(line.centres, line.sizes, line.means, strict=True):
        for row, mean in enumerate(means if size > len(table) / 20 else []):
            ax.text(centre, row, f"{mean:.0%}", ha="center", va="center", size=7, bbox=box)
    line.mark(ax, "variables" if selection.has_sparse_loadings(posterior) else "rows")
    canvas.title(
        ax, "Inclusion" + (", and its mean" if labels is None else ", and its group means")
    )
    return canvas.figure_of(ax)


def proportions(posterior: Posterior, groups: Any = None, *, ax: Axes | None = None) -> Figure:
    """Each row's proportions as a stacked bar, ordered by `groups` and then by the largest part."""
    if selection.family(posterior) != "simplex":
        raise posterior._meaningless(
            "plot.proportions", "its scores are not shares of a whole. Use BeG, or plot.scores"
        )
    table = posterior.scores()
    labels = selection.group_labels(posterior, groups, table.index)
    line = _Lineup(table, labels, [-table.max(axis=1), table.to_numpy().argmax(1)])
    ax = canvas.axes(ax, _WIDTH, 3 + line.label_room)
    heights = np.vstack([line.bars, line.bars[-1]]).T  # the last bar needs a right-hand edge
    colours = canvas.palette(table.shape[1])
    layers = ax.stackplot(line.edges, heights, colors=colours, step="post", linewidth=0)
    ax.set(ylim=(0, 1), ylabel="proportion")
    canvas.legend(ax, layers[::-1], table.columns[::-1])
    line.mark(ax, "rows")
    return canvas.figure_of(ax)


class _Lineup:
    """A table's rows side by side: by group, and then by `keys`, of which the last counts most.

    Where there are more rows than can be seen, each of the `bars` is a mean of neighbours.
    """

    def __init__(self, table: pd.DataFrame, labels: pd.Series | None, keys: list[Any]) -> None:
        self._labels = labels
        codes, self._names = selection.levels(labels, len(table), _MOST_GROUPS)
        order = np.lexsort([*keys, codes])
        values, self._rows = table.to_numpy()[order], table.index[order]
        self.sizes = np.bincount(codes)
        self._bounds = np.r_[0, self.sizes.cumsum()]
        self.centres = self._bounds[:-1] + self.sizes / 2
        self.means = _means_between(values, self._bounds)
        self.edges = np.union1d(np.linspace(0, len(table), _MOST_BARS).astype(int), self._bounds)
        self.bars = _means_between(values, self.edges)

    @property
    def label_room(self) -> float:
        return canvas.label_room(self._ticks[0]) if self._crowded else 0.2

    def mark(self, ax: Axes, noun: str) -> None:
        """Name the groups along the x axis; if there are none, the rows, where they are few."""
        ax.set_xlim(0, len(self._rows))
        ax.spines[:].set_visible(False)
        for bound in self._bounds[1:-1]:
            ax.axvline(bound, color="black", lw=0.8)
        canvas.label_ticks(ax.xaxis, *self._ticks, rotation=90 if self._crowded else 0)
        name = None if self._labels is None else self._labels.name
        by = "" if name in (None, "groups") else f", by {canvas.plain(name)}"
        ax.set_xlabel(f"{len(self._rows):,} {noun}{by}", fontsize=canvas.SMALL)

    @property
    def _ticks(self) -> tuple[Sequence[Any], np.ndarray]:
        if self._labels is not None:
            return self._names, self.centres
        named = self._rows if len(self._rows) <= _MOST_NAMED_ROWS else self._rows[:0]
        return list(named), np.arange(len(named)) + 0.5

    @property
    def _crowded(self) -> bool:
        names, places = self._ticks
        gaps = np.diff(places) / len(self._rows) * (_WIDTH - 2)
        return len(names) > 1 and bool(gaps.min() < canvas.label_room(names))


def _means_between(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)[:, None]


def _is_measure(labels: pd.Series | None) -> bool:
    """Whether `labels` hold a quantity, such as a temperature, and not the names of groups."""
    return labels is not None and labels.dtype.kind in "iuf" and labels.nunique() > _MOST_GROUPS


def _draw_spread(ax: Axes, values: np.ndarray, labels: pd.Series | None) -> None:
    """One factor's scores: a histogram, or points against their labels."""
    if labels is None:
        ax.hist(values, min(int(len(values) ** 0.5) + 2, 50), color=canvas.palette(1)[0])
        ax.set_ylabel("rows")
        return
    ax.set_ylabel(canvas.plain(labels.name))
    if _is_measure(labels):
        _scatter(ax, values, labels.to_numpy(float, na_value=np.nan))
        return
    codes, names = selection.levels(labels, len(values), _MOST_GROUPS)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
    _scatter(ax, values, codes + jitter, np.array(canvas.palette(len(names)))[codes])
    means = np.bincount(codes, values) / np.bincount(codes)
    ax.plot(means, range(len(names)), "|", color="black", markersize=16, markeredgewidth=2)
    canvas.label_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)


def _draw_plane(ax: Axes, table: pd.DataFrame, labels: pd.Series | None) -> None:
    ax.set_ylabel(canvas.plain(table.columns[1]))
    x, y = table.to_numpy().T[:2]
    if labels is not None and _is_measure(labels):
        points = _scatter(ax, x, y, labels.to_numpy(float, na_value=np.nan))
        points.set_cmap(points.get_cmap().with_extremes(bad="0.7"))
        canvas.colour_bar(ax, points, canvas.plain(labels.name))
        return
    codes, names = selection.levels(labels, len(table), _MOST_GROUPS)
    colours = np.array(canvas.palette(len(names)))
    _scatter(ax, x, y, colours[codes])
    if labels is not None:
        keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        canvas.legend(ax, keys, names, labels.name)


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, colours: np.ndarray | None = None) -> Any:
    """Shuffled, so that the last group does not bury the others."""
    order = np.random.default_rng(0).permutation(len(x))
    return ax.scatter(
        x[order],
        y[order],
        s=np.clip(12_000 / len(x), 2, 24),
        c=None if colours is None else colours[order],
        plotnonfinite=True,
        alpha=0.75,
        linewidths=0,
        rasterized=True,
    )

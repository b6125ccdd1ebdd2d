"""What the plots share: figures, colours, and labels that stay plain text."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

SMALL = 8  # points; a label of this size needs LINE inches
LINE = 0.16
_LONGEST_LABEL = 32


class Picture(Figure):
    """A figure that a notebook shows without pyplot's help."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or the axes of a new figure of this size in inches."""
    ax = Picture(width, height).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # the first step may only reach a subfigure


def notice(ax: Axes | None, text: str) -> Figure:
    """What stands in for a plot when the fit found nothing to draw."""
    ax = axes(ax, 5, 1)
    ax.text(0.5, 0.5, text, ha="center", va="center", color="0.3", transform=ax.transAxes)
    ax.set_axis_off()
    return figure_of(ax)


def plain(label: object, longest: int = _LONGEST_LABEL) -> str:
    """One short line in which matplotlib finds no formula. A long label loses its middle."""
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def label_room(labels: Iterable[object]) -> float:
    """The inches that the longest of these labels takes."""
    return 0.065 * max(len(plain(label)) for label in labels)


def label_ticks(axis: Axis, labels: Iterable[object], at: Any = None, **style: Any) -> None:
    texts = [plain(label) for label in labels]
    axis.set_ticks(np.arange(len(texts)) if at is None else at, texts, fontsize=SMALL, **style)
    axis.set_tick_params(length=0)


def legend(
    ax: Axes, handles: Sequence[Any], labels: Iterable[object], title: object = None
) -> None:
    """A legend to the right of `ax`."""
    box = ax.legend(
        handles,
        [""] * len(handles),
        title=None if title is None else plain(title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        frameon=False,
        fontsize=SMALL,
        title_fontsize=SMALL,
    )
    # Set afterwards, since matplotlib may drop an entry whose label starts with an underscore.
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label))


def colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> None:
    height = ax.get_position().height * figure_of(ax).get_figheight()
    bar = ax.figure.colorbar(colours, ax=ax, shrink=min(1, 2 / height), aspect=16, pad=0.03)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    bar.ax.spines[:].set_visible(False)


def heat_map(ax: Axes, values: np.ndarray, colours: str, limits: tuple, **style: Any) -> Any:
    """Cells centred on whole numbers. NaN is left blank."""
    ax.spines[:].set_visible(False)
    style = {"aspect": "auto", "interpolation": "nearest", **style}
    return ax.imshow(values, colours, vmin=limits[0], vmax=limits[1], **style)


def palette(count: int) -> list[Any]:
    """`count` colours, all different."""
    paired = matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    spectrum = matplotlib.colormaps["turbo"](np.linspace(0, 1, count))
    return list(paired[:count] if count <= len(paired) else spectrum)


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=SMALL + 2)

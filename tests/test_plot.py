import io
import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import torchfa
from tests.support import quick_fit
from torchfa import plot
from torchfa.posterior import from_tree
from torchfa.priors import CUSP, SIS, BeG, FlexMSFA
from torchfa.report import write_report

AWKWARD = ["<script>", "$a_{$", "_hidden", r"\$5 or $6"]
FOR_ANY_GAUSSIAN_FIT = [
    plot.traces,
    plot.n_factors,
    plot.loadings,
    plot.correlations,
    plot.partial_correlations,
    plot.scores,
]


def words(figure):
    """The text that a reader sees."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image := io.BytesIO(), format="svg")
    return set(ElementTree.fromstring(image.getvalue()).itertext())


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def cells(ax, layer=0):
    return np.ma.filled(ax.images[layer].get_array(), np.nan)


@pytest.fixture(scope="module")
def guilds():
    return pd.Series(["a", "b"] * 4, [*AWKWARD, *"wxyz"], name="guild")


@pytest.fixture(scope="module")
def sparse(guilds):
    """Each of two factors loads on one guild."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(200, 2)) @ pd.get_dummies(guilds).T.to_numpy() * 2
    data = pd.DataFrame(signal + random.normal(size=(200, 8)), columns=guilds.index)
    return quick_fit(data, SIS(n_factors=2, meta=guilds), warmup=80)


@pytest.fixture(scope="module")
def gated():
    """One factor is shared, and one acts in the group "_late" alone."""
    random = np.random.default_rng(0)
    study = pd.Series(["_late", "early"] * 60, name="study")
    scores = random.normal(size=(120, 2)) * np.c_[np.ones(120), study == "_late"]
    data = scores @ random.normal(size=(2, 15)) + random.normal(0, 0.3, (120, 15))
    return quick_fit(pd.DataFrame(data), FlexMSFA(groups=study), warmup=150)


@pytest.fixture(scope="module")
def mixture():
    random = np.random.default_rng(0)
    data = random.dirichlet([0.4] * 3, 900) @ random.uniform(1, 5, (3, 12))
    return quick_fit(data + random.normal(0, 0.05, data.shape), BeG(max_factors=4), warmup=100)


def test_matplotlib_waits_for_the_first_plot_and_pyplot_is_never_needed():
    script = (
        "import sys, torchfa; assert 'matplotlib' not in sys.modules;"
        "import torchfa.report; assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("draw", FOR_ANY_GAUSSIAN_FIT)
def test_a_plot_goes_into_the_axes_that_it_is_given(draw, sparse):
    figure = Figure()
    mine, other = (part.add_subplot() for part in figure.subfigures(1, 2))
    assert draw(sparse, ax=mine) is figure
    assert mine.has_data() and not other.has_data()


@pytest.mark.parametrize("rank", [0, 1])
def test_ranks_zero_and_one(rank):
    posterior = quick_fit(torchfa.simulate(150, 6, rank, loading_sd=2, seed=1).data, warmup=60)
    assert posterior.n_factors == rank
    said = {draw: words(draw(posterior)) for draw in FOR_ANY_GAUSSIAN_FIT}
    for draw in (plot.loadings, plot.scores):
        assert ("F1" if rank else "No factor stands clear of the noise.") in said[draw]


def test_a_notebook_shows_a_plot(sparse):
    assert plot.n_factors(sparse)._repr_png_().startswith(b"\x89PNG")


def test_chains_at_different_ranks_show_apart(sparse):
    tree = sparse.to_datatree().copy(deep=True)
    tree["posterior/n_factors"].values[0] = 1
    tree["posterior/loadings"].values[0, ..., 1] = 0
    split = from_tree(tree)
    first, second = plot.n_factors(split).axes[0].containers
    assert first.datavalues.tolist() == [0, 0.5, 0]
    assert second.datavalues.tolist() == [0, 0, 0.5]
    assert cells(plot.loadings(split).axes[0]).shape == (8, split.n_factors)


def test_traces_start_with_the_worst_and_show_the_named_draws(sparse):
    worst = sparse.diagnostics()["r_hat"].idxmax()
    default, named = plot.traces(sparse), plot.traces(sparse, [worst, "loadings[x, 1]"])
    assert default.axes[0].get_title("left") == named.axes[0].get_title("left")
    shown = [line.get_ydata() for line in named.axes[1].lines]
    np.testing.assert_array_equal(shown, sparse.draws("loadings").sel(variable="x", factor=1))


def test_loadings_show_zeros_and_traits_beside_the_right_variables(sparse, guilds):
    ax = plot.loadings(sparse, variables=list("zwxy")).axes[0]
    assert ticks(ax.yaxis) == list("zwxy")
    assert ticks(ax.xaxis) == ["F1", "F2", "guild: a", "guild: b"]
    zero = sparse.inclusion().loc[list("zwxy")] < 0.5
    assert zero.any(axis=None)
    np.testing.assert_array_equal(np.isnan(cells(ax)), zero)
    np.testing.assert_array_equal(cells(ax, 1), pd.get_dummies(guilds[list("zwxy")]))
    assert np.nanmax(cells(ax), 1) == pytest.approx(2 / 5**0.5, abs=0.06)


def test_the_best_draw_keeps_its_zeros_and_other_traits_are_joined_by_label(sparse, guilds):
    mass = pd.Series(np.arange(8.0), guilds.index, name="mass")
    ax = plot.loadings(sparse, mass[::-1], variables=guilds.index, best_draw=True).axes[0]
    np.testing.assert_array_equal(np.isnan(cells(ax)), sparse.map_loadings() == 0)
    np.testing.assert_allclose(cells(ax, 1)[:, 0], mass / 7)


def test_correlations_are_clustered(sparse):
    ax = plot.correlations(sparse, variables=list("wxyz")).axes[0]
    order = ticks(ax.yaxis)
    assert set(order[:2]) in ({"w", "y"}, {"x", "z"})
    np.testing.assert_allclose(cells(ax), sparse.correlation().loc[order, order], atol=1e-6)


def test_the_graph_joins_the_variables_of_a_guild_and_no_others(sparse):
    ax = plot.partial_correlations(sparse, variables=list("wxyz"), prob=0.99).axes[0]
    nodes, names = ax.lines[0].get_xydata(), [text.get_text() for text in ax.texts]
    edges = {
        frozenset(names[np.square(nodes - end).sum(1).argmin()] for end in curve[[0, -1]])
        for curve in ax.collections[0].get_segments()
    }
    assert edges == {frozenset("wy"), frozenset("xz")}
    capped = plot.partial_correlations(sparse, most_edges=3).axes[0]
    assert len(capped.collections[0].get_segments()) == 3


@pytest.mark.parametrize("draw", [plot.loadings, plot.correlations, plot.partial_correlations])
def test_variables_stay_plain_text(draw, sparse):
    assert set(AWKWARD) <= words(draw(sparse))


@pytest.mark.parametrize("factors", [None, "F2"])
def test_groups_stay_plain_text(factors, sparse):
    groups = pd.Series([*AWKWARD, None] * 40, name="$x$")
    assert {*AWKWARD, "missing", "$x$"} <= words(plot.scores(sparse, groups, factors=factors))


def test_scores_are_coloured_by_the_group_with_the_same_label(sparse):
    side = np.sign(sparse.scores()["F1"]).sample(frac=1, random_state=0)
    points = plot.scores(sparse, side).axes[0].collections[0]
    pairs = np.c_[points.get_offsets()[:, 0] > 0, points.get_facecolors()]
    assert len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, 1:], axis=0)) == 2


def test_many_groups_are_pooled_and_a_measure_gets_a_scale(sparse):
    legend = plot.scores(sparse, [f"g{row % 30}" for row in range(200)]).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()][19:] == ["11 others"]
    points = plot.scores(sparse, sparse.scores()["F2"]).axes[0].collections[0]
    np.testing.assert_allclose(points.get_array(), points.get_offsets()[:, 1])


def test_a_wide_table_shows_each_factor_without_forming_its_matrix():
    random = np.random.default_rng(0)
    data = random.normal(size=(60, 4000))
    data[:, :300] += 5 * random.normal(size=(60, 1))
    data[:, -200:] += 1.5 * random.normal(size=(60, 1))
    posterior = quick_fit(data, CUSP(n_factors=2), warmup=20, draws=10)
    for draw in (plot.loadings, plot.correlations, plot.partial_correlations):
        tracemalloc.start()
        ax = draw(posterior, most=20).axes[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        shown = np.array(ticks(ax.yaxis) if ax.images else [t.get_text() for t in ax.texts], int)
        assert (shown < 300).sum() == (shown >= 3800).sum() == 10
        assert "20 of 4,000 variables" in ax.get_title("left")
        assert peak < 4000**2


def test_a_gated_fit_shows_its_specific_factors_by_its_own_groups(gated):
    assert (gated.n_factors, gated.n_specific_factors) == (1, 1)
    ax = plot.inclusion(gated).axes[0]
    means = gated.inclusion("group").loc[ticks(ax.xaxis), "S1"]
    assert [text.get_text() for text in ax.texts] == [f"{mean:.0%}" for mean in means]
    assert {"F1", "S1", "_late", "early"} <= words(plot.scores(gated))
    assert ticks(plot.loadings(gated).axes[0].xaxis) == ["F1", "S1"]
    assert "number of specific factors" in words(plot.n_factors(gated, specific=True))
    within = cells(plot.correlations(gated, "_late", variables=[0, 1]).axes[0])
    np.testing.assert_allclose(within, gated.correlation("_late", variables=[0, 1]))


def test_stacked_proportions_keep_each_groups_mean(mixture):
    scores = mixture.scores()
    rich = scores["F1"] > 0.5
    ax = plot.proportions(mixture, rich).axes[0]
    assert ticks(ax.xaxis) == ["False", "True"]
    x, y = ax.collections[0].get_paths()[0].vertices.T
    areas, in_rich = np.diff(x) * y[1:], (x[1:] + x[:-1]) / 2 > (~rich).sum()
    assert len(np.unique(x)) < len(scores) / 2
    assert abs(areas[in_rich].sum()) == pytest.approx(scores["F1"][rich].sum())
    assert abs(areas[~in_rich].sum()) == pytest.approx(scores["F1"][~rich].sum())


def test_a_mixture_shows_its_count_and_its_signatures_as_shares(mixture):
    bars = plot.n_factors(mixture).axes[0].containers
    np.testing.assert_allclose(sum(b.datavalues for b in bars)[1:], mixture.count_probabilities())
    np.testing.assert_allclose(np.nansum(cells(plot.loadings(mixture).axes[0]), 1), 1)


@pytest.mark.parametrize(
    ("fit", "present", "absent"),
    [("gated", "only some of the rows", "mixture of"), ("mixture", "mixture of", "Associations")],
)
def test_the_report_picks_the_plots_of_the_family(fit, present, absent, request, tmp_path):
    write_report(request.getfixturevalue(fit), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert present in page and "present in which rows" in page and absent not in page


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plot.proportions, "no meaning.*Use BeG"),
        (lambda fit: plot.n_factors(fit, specific=True), "no meaning.*Use FlexMSFA"),
        (lambda fit: plot.correlations(fit, "a"), "no meaning"),
        (lambda fit: plot.scores(fit, factors=["F1", "F9"]), "one or two of .'F1', 'F2'"),
        (lambda fit: plot.scores(fit, ["a", "b"]), "2 rows where 200 are needed"),
        (lambda fit: plot.scores(fit, fit.scores()), "one column"),
        (lambda fit: plot.loadings(fit, variables=["q"]), "no variable 'q'"),
        (lambda fit: plot.loadings(fit, variables=[]), "empty"),
        (lambda fit: plot.loadings(fit, most=0), "most"),
        (lambda fit: plot.traces(fit, "noise_variance"), r"like 'noise_variance\[<script>\]'"),
        (lambda fit: plot.traces(fit, ["n_factors"] * 2, ax=Figure().gca()), "one Axes"),
    ],
)
def test_a_request_without_meaning_is_refused(draw, message, sparse):
    with pytest.raises(ValueError, match=message):
        draw(sparse)


def test_each_family_refuses_what_it_lacks(mixture):
    with pytest.raises(ValueError, match="no meaning"):
        plot.partial_correlations(mixture)
    with pytest.raises(ValueError, match=r"no meaning.*Use SIS"):
        plot.inclusion(quick_fit(torchfa.simulate(30, 4, 1, seed=0).data, warmup=5, draws=5))

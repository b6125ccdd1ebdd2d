"""One HTML page about a fit, with its pictures inside."""

import base64
import html
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from torchfa import plot
from torchfa.data.files import writable_folder
from torchfa.plot import selection
from torchfa.posterior import Posterior, diagnostics
from torchfa.posterior.gated import GatedPosterior

_MOST_ROWS = 60
_WORST_ROWS = 10

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: white;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }}
h1 {{ font-size: 1.6rem; overflow-wrap: anywhere; }}
h2 {{ font-size: 1.25rem; margin-top: 2.5rem; border-bottom: 1px solid #ddd; }}
pre {{ background: #f5f5f5; padding: 1rem; font-size: 0.8rem; white-space: pre-wrap; }}
.sound, .doubtful {{ padding: 0.1rem 1rem; border-left: 5px solid #2a7d46; background: #eef7f0; }}
.doubtful {{ border-color: #b3261e; background: #fcefee; }}
figure {{ margin: 1.5rem 0; overflow-x: auto; }}
figcaption, summary {{ color: #555; font-size: 0.9rem; margin-bottom: 0.5rem; }}
img {{ max-width: 100%; }}
details {{ margin: 1rem 0; overflow-x: auto; }}
summary {{ cursor: pointer; }}
table {{ border-collapse: collapse; font-size: 0.85rem; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 0.1rem 0.7rem; text-align: right; border-bottom: 1px solid #eee; }}
tbody th {{ text-align: left; font-weight: normal; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def write_report(posterior: Posterior, path: str | Path) -> None:
    """Write the summary, the verdict, and the plots and tables that have meaning for this fit.

    The page needs no other file, no network and no script.
    """
    path = Path(path).expanduser()
    writable_folder(path.parent, "the report")
    rows, variables = posterior._fit.data.shape
    sections = (_overview, _factors, _rows, _associations, _covariates, _convergence)
    body = "\n".join(part for section in sections for part in section(posterior))
    title = f"Factor analysis of {rows:,} rows and {variables:,} variables"
    path.write_text(_PAGE.format(title=title, body=body), encoding="utf-8")


def _overview(posterior: Posterior) -> Iterator[str]:
    problems = posterior.problems()
    passed = (
        f"Every R-hat checked is under {diagnostics.LARGEST_R_HAT}, and every effective sample "
        f"size is at least {diagnostics.LEAST_ESS}."
    )
    yield f'<div class="{"doubtful" if problems else "sound"}">'
    yield f"<p><b>{'Do not rely on this fit yet.' if problems else 'The chains converged.'}</b></p>"
    yield from (_text("p", line) for line in problems or [passed])
    yield "</div>"
    yield _text("pre", posterior.summary())


def _factors(posterior: Posterior) -> Iterator[str]:
    yield _text("h2", "Factors")
    yield _picture(plot.n_factors(posterior), "How many factors there are, by chain.")
    if selection.family(posterior) == "gated":
        figure = plot.n_factors(posterior, specific=True)
        yield _picture(figure, "How many further factors act in only some of the rows.")
    shares = posterior.variance_explained().round(3).to_frame().T
    yield _table(shares, "Shares of each variable's variance, averaged over the variables")
    if (loadings := selection.all_factors(posterior, "loadings")).empty:
        return
    yield _picture(plot.loadings(posterior), "What each factor is made of.")
    yield _variable_table(posterior, loadings, "Loadings, in each variable's own units")
    if selection.has_sparse_loadings(posterior):
        caption = "The probability that each loading is not zero"
        yield _variable_table(posterior, posterior.inclusion(), caption)
    if selection.trait_design(posterior, None).terms:
        caption = "Effects of the traits on the log odds of loading on each factor"
        yield _table(posterior.trait_effects(), caption)


def _rows(posterior: Posterior) -> Iterator[str]:
    if not posterior.n_factors + posterior.n_specific_factors:
        return
    yield _text("h2", "Rows")
    if selection.family(posterior) == "simplex":
        yield _picture(plot.proportions(posterior), "What each row is a mixture of.")
    else:
        yield _picture(plot.scores(posterior), "Each row's mean score on the leading factors.")
    if selection.family(posterior) == "simplex" or posterior.n_specific_factors:
        yield _picture(plot.inclusion(posterior), "Which factors are present in which rows.")
    if isinstance(posterior, GatedPosterior) and len(effects := posterior.gate_effects()) > 1:
        yield _table(effects, "Effects on the log odds that a row has each specific factor")


def _associations(posterior: Posterior) -> Iterator[str]:
    if selection.family(posterior) == "simplex" or not posterior.n_factors:
        return
    yield _text("h2", "Associations")
    source = "the shared factors" if selection.family(posterior) == "gated" else "the factors"
    caption = f"The correlations that {source} imply, after any covariates."
    yield _picture(plot.correlations(posterior), caption)
    caption = "The pairs that stay correlated when all other variables are held fixed."
    yield _picture(plot.partial_correlations(posterior), caption)


def _covariates(posterior: Posterior) -> Iterator[str]:
    if "coefficients" in posterior._fit.arrays and posterior.coefficients().shape[1] > 1:
        yield _text("h2", "Covariates")
        caption = "Effects per unit of each covariate, on each variable's latent scale"
        yield _variable_table(posterior, posterior.coefficients(), caption)


def _convergence(posterior: Posterior) -> Iterator[str]:
    yield _text("h2", "Convergence")
    caption = "The least settled quantities. The chains should overlap, and none should drift."
    yield _picture(plot.traces(posterior), caption)
    table = posterior.diagnostics().sort_values("r_hat", ascending=False)
    table["ess_bulk"] = table["ess_bulk"].round().astype("Int64")
    yield _table(table.head(_WORST_ROWS), f"The largest R-hats, of {len(table)} quantities")


def _text(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def _picture(figure: Figure, caption: str) -> str:
    image = io.BytesIO()
    # The browser sets the text, so labels show even in scripts that matplotlib's font lacks.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(image, format="svg", dpi=150)
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    picture = f'<img alt="{html.escape(caption)}" src="{source}">'
    return f"<figure>{_text('figcaption', caption)}{picture}</figure>"


def _variable_table(posterior: Posterior, table: pd.DataFrame, caption: str) -> str:
    if len(table) > _MOST_ROWS:
        caption += f" ({_MOST_ROWS} of {len(table):,} variables: the strongest on each factor)"
        table = table.iloc[selection.chosen_variables(posterior, None, _MOST_ROWS)]
    return _table(table, caption)


def _table(table: pd.DataFrame, caption: str) -> str:
    """Long tables start folded."""
    cells = table.to_html(escape=True, border=0, index_names=False, float_format=_number)
    state = " open" if len(table) <= 2 * _WORST_ROWS else ""
    return f"<details{state}>{_text('summary', caption)}{cells}</details>"


def _number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.001 else f"{value:.1e}"

"""The `torchfa` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import torchfa
from torchfa.data.files import read_table, writable_folder, write_table
from torchfa.priors.registry import prior_class

_FIT_OPTIONS = (
    *("standardize", "chains", "warmup", "draws", "thin", "seed"),
    *("device", "dtype", "log_dir", "progress"),
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torchfa.ConvergenceWarning)  # the summary says it
            options.run(options)
    except (ValueError, OSError, torchfa.NonFiniteError) as error:
        print(f"torchfa: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("torchfa: stopped before the first draw.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("torchfa", description="Bayesian factor analysis.")
    parser.add_argument("--version", action="version", version=torchfa.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit = commands.add_parser("fit", help="fit a table and save the result")
    fit.set_defaults(run=_fit)
    toggle = argparse.BooleanOptionalAction

    add = fit.add_argument_group("files").add_argument
    add("data", type=Path, help="a CSV file with a header, and samples in rows")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--overwrite", action="store_true", help="replace a result that is already in DIR")
    add("--index-col", metavar="NAME", help="the column of row names, or 'none'")
    add("--decimal", default=".", metavar="MARK", help="the decimal mark (default: .)")
    add("--encoding", default="utf-8-sig", help="the text encoding (default: UTF-8)")
    add("--log-dir", type=Path, metavar="DIR", help="a folder for live TensorBoard traces")

    add = fit.add_argument_group("model").add_argument
    add("--prior", default="cusp", help=f"{', '.join(torchfa.registered_priors())} (default: cusp)")
    add("--n-factors", type=int, metavar="K", help="fix the number of factors")
    add("--max-factors", type=int, metavar="K", help="cap the number of factors")
    add("--standardize", action=toggle, help="give each column its own scale")

    add = fit.add_argument_group("sampling").add_argument
    add("--chains", type=int, default=4, help="default: 4")
    add("--warmup", type=int, help="sweeps before the first draw (default: the prior's)")
    add("--draws", type=int, default=1000, help="draws kept per chain (default: 1000)")
    add("--thin", type=int, default=1, help="sweeps per draw (default: 1)")
    add("--seed", type=int)
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--dtype", choices=["float32", "float64"])
    add("--progress", action=toggle, default=True, help="show a progress bar")
    return parser


def _fit(options: argparse.Namespace) -> None:
    ranks = {name: getattr(options, name) for name in ("n_factors", "max_factors")}
    prior = prior_class(options.prior)(**{name: k for name, k in ranks.items() if k is not None})
    table = read_table(options.data, options.index_col, options.decimal, options.encoding)
    if table.index.name and options.index_col is None:
        print(f"Row names: column {table.index.name!r} (--index-col changes that).")
    out = writable_folder(options.out, "the results")
    if (out / "posterior.nc").exists() and not options.overwrite:
        raise FileExistsError(f"'{out}' holds a result. Choose another --out, or pass --overwrite.")

    try:
        posterior = torchfa.fit(table, prior, **{n: getattr(options, n) for n in _FIT_OPTIONS})
    except torchfa.NonFiniteError as error:
        if error.posterior is not None:
            _save(error.posterior, out)
        raise
    _save(posterior, out)


def _save(posterior: torchfa.Posterior, out: Path) -> None:
    posterior.save(out / "posterior.nc")
    write_table(posterior.loadings().rename_axis("variable"), out / "loadings.csv")
    write_table(posterior.scores(), out / "scores.csv")
    print(posterior.summary())
    print(f"Saved in {out}")

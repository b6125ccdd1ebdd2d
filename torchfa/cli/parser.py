"""The command's options."""

import argparse
import codecs
from pathlib import Path
from typing import NoReturn

import torchfa
from torchfa.cli.fit import run_fit
from torchfa.cli.priors import list_priors

_TOGGLE = argparse.BooleanOptionalAction


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"torchfa: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("torchfa", description="Bayesian factor analysis by Gibbs sampling.")
    parser.add_argument("--version", action="version", version=torchfa.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser(
        "fit",
        help="fit a table and save the result",
        usage="torchfa fit DATA --out DIR [options]",
        epilog="COLUMN is a name, or a range FIRST:LAST. SOURCE is columns of DATA; or a file, "
        "and then the columns to take from it if not all.",
    )
    fit.set_defaults(run=run_fit)
    for add_options in (_add_files, _add_form, _add_columns, _add_model, _add_sampling):
        add_options(fit)

    priors = commands.add_parser("priors", help="list the priors and their settings")
    priors.set_defaults(run=list_priors)
    priors.add_argument("files", nargs="*", type=Path, metavar="FILE.py", help="plug-ins to load")

    for command in (fit, priors):
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add("data", type=Path, metavar="DATA", help="CSV or TSV, .xlsx, .parquet, .npy or .h5ad")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--overwrite", action="store_true", help="start afresh, and replace what is in DIR")
    add("--checkpoint", action=_TOGGLE, default=True, help="keep DIR/checkpoint (default: yes)")
    add("--log-dir", type=Path, metavar="DIR", help="a folder for live TensorBoard traces")


def _add_form(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the form of DATA").add_argument
    add("--transpose", action="store_true", help="variables, such as genes, are in rows")
    add("--index-col", metavar="NAME", help="the column of row names, or 'none'")
    add("--header", action=_TOGGLE, help="whether the first row names the columns")
    add("--sheet", metavar="NAME", help="the worksheet (default: the first)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark of every text file")
    add("--encoding", type=_encoding, default="utf-8", help="of every text file (default: utf-8)")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns and side tables")

    def add(*flags: str, metavar: str, help: str) -> None:
        group.add_argument(
            *flags, nargs="+", action="extend", default=[], metavar=metavar, help=help
        )

    add("--covariates", metavar="SOURCE", help="what to regress the variables on")
    add("--offset", metavar="SOURCE", help="added to the latent mean, such as log effort")
    add("--groups", metavar="SOURCE", help="each sample's group, for a prior that takes groups")
    add("--meta", "--traits", metavar="FILE", help="each variable's traits, for SIS and the like")
    add("--drop", metavar="COLUMN", help="leave out")
    add("--keep", metavar="COLUMN", help="use as numbers, though they look like ids or dates")
    add("--categorical", metavar="NAME", help="use as categories, exactly as written")
    add(
        "--likelihood",
        metavar="[COLUMN=]NAME",
        help="gaussian, probit, ordinal or count (default: probit if two-valued, else gaussian)",
    )


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("prior").add_argument
    names = ", ".join(torchfa.registered_priors())
    add("--prior", default="cusp", help=f"{names}, or a plug-in FILE.py (default: cusp)")
    add("--published", action="store_true", help="use the settings of the prior's paper")
    add("--n-factors", type=int, metavar="K", help="fix the number of factors")
    add("--max-factors", type=int, metavar="K", help="cap the number of factors")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help="any setting that `torchfa priors` lists; NAME=@FILE passes a table",
    )
    add("--standardize", action=_TOGGLE, help="give each column its own scale")


def _add_sampling(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--chains", type=int, default=4, help="default: 4")
    add("--warmup", type=int, help="sweeps before the first draw (default: the prior's)")
    add("--draws", type=int, default=1000, help="draws kept per chain (default: 1000)")
    add("--thin", type=int, default=1, help="sweeps per draw (default: 1)")
    add("--seed", type=int, help="default: a new one, which the summary shows")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--dtype", choices=["float32", "float64"])
    add("--split", choices=["chains", "rows"], help="what torchrun's processes share out")
    add("--progress", action=_TOGGLE, default=True, help="show a progress bar (default: yes)")


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown; try cp1252 or utf-16") from None

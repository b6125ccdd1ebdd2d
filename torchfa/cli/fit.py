"""`torchfa fit`."""

import argparse
import functools
from pathlib import Path
from typing import Any

import torchfa
from torchfa.cli.console import is_leader, say
from torchfa.cli.priors import OWN_OPTIONS, parse_settings, prior_factory
from torchfa.cli.results import Results
from torchfa.cli.tables import Tables
from torchfa.data.files import writable_folder

_PASSED_ON = "standardize chains warmup draws thin seed device dtype split"


def run_fit(options: argparse.Namespace) -> None:
    results = Results(options.out.expanduser())
    if not options.overwrite:
        results.refuse_to_replace(options.draws, options.checkpoint)
    arguments = _model(options) | {name: getattr(options, name) for name in _PASSED_ON.split()}
    if options.checkpoint and (is_leader() or options.split):
        arguments["checkpoint"] = results.checkpoint
    arguments["progress"] = options.progress and is_leader()
    if is_leader():
        arguments["log_dir"] = options.log_dir
        writable_folder(results.folder, "the results")
        if options.overwrite:
            results.discard_checkpoint()
            # The old result stays until sampling is under way, lest a mistyped option cost it.
            discard_once = functools.cache(results.discard_files)
            arguments["callbacks"] = [lambda state, sweep: discard_once()]

    def save(posterior: torchfa.Posterior | None) -> None:
        if posterior is not None and is_leader():
            results.save(posterior, bool(options.covariates))
            say(f"{posterior.summary()}\nSaved in {results.folder}")

    try:
        posterior = torchfa.fit(**arguments)
    except KeyboardInterrupt:
        raise _stopped("before the first draw", options) from None
    except torchfa.NonFiniteError as error:
        save(error.posterior)
        raise
    save(posterior)
    if (kept := posterior.draws("n_factors").sizes["draw"]) < options.draws:
        raise _stopped(f"after {kept} of {options.draws} draws", options)


def _model(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `fit` that come from files."""
    own = {n: value for n in OWN_OPTIONS if (value := getattr(options, n)) not in (None, [])}
    settings = parse_settings(options.settings) | own
    make_prior = prior_factory(options.prior, options.published, settings)
    tables = Tables(options)
    for name, value in settings.items():
        if name in tables.side:
            settings[name] = tables.side[name]
        elif isinstance(value, Path):
            settings[name] = tables.setting(value)
    try:
        prior = make_prior(**settings)
    except TypeError as error:
        raise ValueError(f"The settings do not suit --prior {options.prior}: {error}") from error
    return {
        "data": tables.data,
        "prior": prior,
        "likelihood": tables.likelihood(),
        "covariates": tables.side.get("covariates"),
        "offset": tables.side.get("offset"),
    }


def _stopped(when: str, options: argparse.Namespace) -> KeyboardInterrupt:
    again = f" Run the command again{', without --overwrite,' * options.overwrite} to resume."
    return KeyboardInterrupt(f"stopped {when}.{again * options.checkpoint}")

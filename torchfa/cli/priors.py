"""Priors from the command line: by name or from a file, with the settings that they take."""

import argparse
import ast
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torchfa.cli.console import say
from torchfa.priors import Prior, registered_priors
from torchfa.priors.registry import prior_class

# Settings with an option of their own; the rest go through --set.
OWN_OPTIONS = ("n_factors", "max_factors", "meta", "groups")

_WORDS = {"true": True, "false": False, "none": None}


def list_priors(options: argparse.Namespace) -> None:
    for path in options.files:
        _load_plug_in(path)
    for name, cls in sorted(registered_priors().items()):
        opening = inspect.cleandoc(cls.__doc__ or cls.__name__).split("\n\n")[0]
        say(f"{name}: {' '.join(opening.split())}")
        say(f"    {_usage(cls)}")
        if _has_published(cls):
            say(f"    --published {_usage(cls.published)}")  # type: ignore[attr-defined]


def prior_factory(name: str, published: bool, settings: Iterable[str]) -> Callable[..., Prior]:
    """What makes the prior `name`, after a check that it takes each of `settings`."""
    cls: Any = _prior_class(name)
    if published and not _has_published(cls):
        raise ValueError(f"{cls.__name__} has no published settings. Leave out --published.")
    factory = cls.published if published else cls
    for setting in settings:
        if not _takes(factory, setting):
            takers = [n for n, other in registered_priors().items() if _takes(other, setting)]
            raise ValueError(
                f"{cls.__name__}{' with --published' * published} takes no {_option(setting)}"
                + (f", unlike --prior {' or '.join(takers)}" if takers and not published else "")
                + f". It takes: {_usage(factory)}"
            )
    return factory


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """NAME=VALUE, where a value is a Python literal or a word; @FILE becomes a path."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as alpha=2, not {assignment!r}.")
        try:
            value = Path(text[1:]) if text.startswith("@") else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = _WORDS.get(text.lower(), text)
        settings[name.replace("-", "_")] = value
    return settings


def _prior_class(name: str) -> type[Prior]:
    """`name` is a registered name, FILE.py, or FILE.py:NAME."""
    stem, suffix, choice = name.rpartition(".py")
    if not suffix or choice[:1] not in ("", ":"):
        return prior_class(name)
    names = _load_plug_in(Path(stem + suffix))
    if not choice and len(names) > 1:
        raise ValueError(f"'{name}' registers {', '.join(names)}. Choose: --prior {name}:NAME.")
    return prior_class(choice[1:] or names[0])


def _load_plug_in(path: Path) -> list[str]:
    """Run a Python file, and return the names that it registers."""
    spec = importlib.util.spec_from_file_location(f"torchfa_plug_in_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise FileNotFoundError(f"There is no Python file '{path}'.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == spec.origin]
        raise ValueError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    names = [name for name, cls in registered_priors().items() if cls.__module__ == spec.name]
    if not names:
        raise ValueError(
            f"'{path}' registers no prior. Put @register_prior(\"name\") on its class."
        )
    return names


def _has_published(cls: type[Prior]) -> bool:
    return "published" in vars(cls)  # an inherited one is another prior's paper


def _takes(factory: Callable, setting: str) -> bool:
    try:
        inspect.signature(factory).bind_partial(**{setting: None})
    except TypeError:
        return False
    return True


def _option(setting: str) -> str:
    return f"--{setting.replace('_', '-')}" if setting in OWN_OPTIONS else f"setting {setting!r}"


def _usage(factory: Callable) -> str:
    parameters = inspect.signature(factory).parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    options = [_option(each.name) for each in named if each.name in OWN_OPTIONS]
    others = [
        f"{each.name}={'VALUE' if each.default is each.empty else repr(each.default)}"
        for each in named
        if each.name not in OWN_OPTIONS
    ]
    return " ".join([*options, *["--set"] * bool(others), *others])

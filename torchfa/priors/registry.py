"""Priors by name."""

import warnings
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TypeVar

from torchfa.priors.base import Prior

PriorClass = TypeVar("PriorClass", bound=type[Prior])

_registered: dict[str, type[Prior]] = {}


def register_prior(name: str) -> Callable[[PriorClass], PriorClass]:
    """A class decorator that makes `fit(data, name)` and `--prior name` work."""
    if not isinstance(name, str):
        raise TypeError('register_prior takes a name: write @register_prior("my_prior").')

    def register(cls: PriorClass) -> PriorClass:
        if not (isinstance(cls, type) and issubclass(cls, Prior)):
            raise TypeError(f"{cls!r} must be a subclass of torchfa.Prior to be registered.")
        taken = _registered.get(name.lower(), cls)
        # A notebook cell that runs twice defines the same class again.
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"The name {name!r} belongs to {taken.__name__}; choose another.")
        _registered[name.lower()] = cls
        return cls

    return register


def registered_priors() -> dict[str, type[Prior]]:
    """All priors by name, with those of the `torchfa.priors` entry points of installed packages."""
    for entry in entry_points(group="torchfa.priors"):
        if entry.name.lower() not in _registered:
            try:
                register_prior(entry.name)(entry.load())
            except Exception as error:  # one broken package must not take the other priors with it
                warnings.warn(f"The prior {entry.value!r} failed to load: {error!r}", stacklevel=2)
    return dict(_registered)


def prior_class(name: str) -> type[Prior]:
    if name.lower() not in _registered and name.lower() not in registered_priors():
        raise ValueError(f"Unknown prior {name!r}. Choose from: {', '.join(sorted(_registered))}.")
    return _registered[name.lower()]


def resolve_prior(prior: str | Prior) -> Prior:
    if isinstance(prior, str):
        return prior_class(prior)()
    if not isinstance(prior, Prior):
        raise TypeError(
            f"prior must be a name such as 'cusp' or an instance such as CUSP(), not {prior!r}."
        )
    return prior

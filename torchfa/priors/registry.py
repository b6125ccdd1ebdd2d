"""Priors by name."""

from collections.abc import Callable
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
    return dict(_registered)


def prior_class(name: str) -> type[Prior]:
    if name.lower() not in _registered:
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

"""What each column amounts to in a draw: a shared factor, a specific one, or neither."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal, identity_like, inverse_cholesky
from torchfa.model import identified, latent, statistics
from torchfa.priors.flexmsfa.groups import LARGE_GROUP
from torchfa.samplers import Quantity, State, derived

SHARED_SHARE = 0.9
LEAST_ROWS = 3


@derived("gates")
def open_counts(state: State) -> Tensor:
    """(chain, factor, group)."""
    return state.data.by_group(state["gates"].mT)


def open_shares(state: State) -> Tensor:
    return open_counts(state) / state.data.group_sizes


@derived("gates")
def is_shared(state: State) -> Tensor:
    """Open in nearly all the rows, and absent from no large group: (chain, factor)."""
    absent = (open_shares(state) < 0.5) & (state.data.group_sizes >= LARGE_GROUP)
    return (open_counts(state).sum(2) > SHARED_SHARE * state.sizes["row"]) & ~absent.any(2)


def is_specific(state: State) -> Tensor:
    return (open_counts(state).sum(2) >= LEAST_ROWS) & ~is_shared(state)


def clearness(state: State) -> Tensor:
    """Each column's strength in its open rows, over the least that so many rows can detect.

    The strength is its variance in units of the noise, beyond what the shared columns can mimic.
    """
    whitened, rows = statistics.whitened_loadings(state), open_counts(state).sum(2).clamp(min=1)
    informed = whitened * latent.information(state)[:, None] if "latent" in state else whitened
    gram, shared = informed @ whitened.mT, is_shared(state)[..., None]
    root = inverse_cholesky(gram * (shared & shared.mT) + identity_like(gram))
    beside = diagonal(gram) - (root @ (gram * shared)).square().sum(1)
    strength = (1 / root.square().sum(1) - 1).where(shared[..., 0], beside)
    return (
        strength * diagonal(statistics.score_gram(state)) / (rows * state.sizes["variable"]).sqrt()
    )


def quantities() -> list[Quantity]:
    return [
        Quantity("n_factors", (), lambda state: is_shared(state).sum(1)),
        Quantity("n_specific_factors", (), lambda state: is_specific(state).sum(1)),
        Quantity("is_shared", ("factor",), is_shared),
        Quantity("is_specific", ("factor",), is_specific),
        Quantity(
            "open_share",
            ("factor", "group"),
            lambda state: open_shares(state).to(state.dtype),
            thinnable=True,
        ),
    ]


def covariance_entries(state: State) -> Quantity:
    """The watched entries of the shared covariance, and of the largest groups' own."""
    plain = identified.covariance_entries(state)

    def measure(state: State) -> Tensor:
        watched = open_shares(state)[..., state.data.watched]
        weights = torch.cat([is_shared(state)[..., None], watched], 2).sqrt().mT
        weights = torch.nn.functional.pad(weights, (1, 0), value=1.0)  # the noise comes first
        return plain.measure(state)[:, None] * weights[:, :, None]

    return Quantity(plain.name, ("part", *plain.axes), measure, plain.finish)

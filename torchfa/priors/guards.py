"""Keeping a subclass from inheriting steps that its changes have made wrong."""

import warnings

from torch import Tensor

from torchfa.samplers import State, Step

_DEFINE_THE_PRIOR = (
    "conditional_update",
    "draw_prior",
    "loading_precision",
    "loading_mask",
    "gate_logit",
    "draw_loadings",
)
_NEED_GAUSSIAN_LOADINGS = (
    "rotate",
    "shear",
    "scale",
    "shift",
    "scale graded columns",
    "collapsed columns",
)


def if_still_valid(prior: object, moves: str, *arguments: object) -> list[Step]:
    """The steps of the method `moves`, unless a subclass has changed the prior under them."""
    steps = getattr(prior, moves)(*arguments)
    classes = type(prior).__mro__
    owner = next(cls for cls in classes if moves in vars(cls))
    subclasses = classes[: classes.index(owner)]
    changed = [name for cls in subclasses for name in _DEFINE_THE_PRIOR if name in vars(cls)]
    if steps and changed:
        warnings.warn(
            f"{type(prior).__name__} overrides {changed[0]}, so it runs without "
            f"{owner.__name__}.{moves}, which assumes {owner.__name__}'s own prior. If those "
            f"steps still hold, write `{moves} = {owner.__name__}.{moves}` in the class.",
            stacklevel=2,
        )
        return []
    return steps


def without_gaussian_moves(prior: object, steps: list[Step]) -> list[Step]:
    dropped = [step.name for step in steps if step.name in _NEED_GAUSSIAN_LOADINGS]
    warnings.warn(
        f"{type(prior).__name__} overrides draw_loadings, so it runs without the steps that assume "
        f"zero-mean normal loadings: {', '.join(dropped)}. Override `sweep` to keep any that hold.",
        stacklevel=2,
    )
    return [step for step in steps if step.name not in dropped]


def require_loading_shape(state: State, method: str, value: Tensor | None) -> None:
    if value is None:
        return
    found, wanted = tuple(getattr(value, "shape", ())), state.shape("variable", "factor")
    if len(found) != 3 or any(
        size not in (1, full) for size, full in zip(found, wanted, strict=True)
    ):
        raise ValueError(
            f"{method} returned shape {found}. It must be (chain, variable, factor) = {wanted}, "
            "with 1 for an axis along which it is constant: index it with None there."
        )

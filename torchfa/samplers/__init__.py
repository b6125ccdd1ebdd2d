"""The state, the schedule and the Gibbs scheduler. Nothing here knows a model."""

from torchfa.samplers.faults import NonFiniteError
from torchfa.samplers.gibbs import Callback, Gibbs, Sweep
from torchfa.samplers.schedule import Schedule, Stage, Step, Update
from torchfa.samplers.state import State, Variable, derived
from torchfa.samplers.trace import Quantity, Trace

__all__ = [
    "Callback",
    "Gibbs",
    "NonFiniteError",
    "Quantity",
    "Schedule",
    "Stage",
    "State",
    "Step",
    "Sweep",
    "Trace",
    "Update",
    "Variable",
    "derived",
]

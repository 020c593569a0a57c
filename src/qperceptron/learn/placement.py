"""Keep an estimator's small jobs away from any card."""

from contextlib import AbstractContextManager, nullcontext

from qperceptron import devices
from qperceptron.engines import costs
from qperceptron.learn.defaults import Plan


def for_training(plan: Plan, width: int, n_rows: int, *, may_be_larger: bool) -> AbstractContextManager[None]:
    """A context for a fit. `may_be_larger` says that the plan does not describe the whole job."""
    n_inputs, n_states = plan.n_qubits or width, min(plan.batch_size, n_rows)
    size = costs.Size(n_inputs, plan.n_outputs, n_states, len(plan.taus), plan.n_layers + 1)
    if may_be_larger or not costs.is_too_small_for_any_card(size):
        return nullcontext()
    return devices.without_card()

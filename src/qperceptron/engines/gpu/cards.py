"""Whether the card at hand can run the kernel."""

from importlib.util import find_spec

import jax
import numpy as np

from qperceptron import devices
from qperceptron.engines.gpu.instructions import HELD, Variant
from qperceptron.engines.gpu.plan import MAX_BITS, TILE_BITS

_OLDEST = 7.0  # compute capability: Volta


def obstacles(n_qubits: int) -> list[str]:
    """Why the engine cannot run a job here. Empty if it can."""
    if not (devices.on_card() or devices.card_on_offer()):
        return ["JAX is running on a CPU"]
    card = jax.local_devices()[0]
    if "cuda" not in card.client.platform_version.lower():
        return ["the card is not one of NVIDIA's"]
    reasons = []
    if find_spec("cuda") is None or find_spec("cuda.bindings") is None:
        reasons.append('it needs the package cuda-bindings, which comes with the extra "cuda"')
    largest = Variant(np.dtype(float), 2**TILE_BITS // HELD, backward=True)
    if float(card.compute_capability) < _OLDEST or card.shared_memory_per_block_optin < largest.shared_bytes:
        reasons.append(
            f"it needs a card since Volta, with {largest.shared_bytes // 1024} KiB of shared memory"
        )
    if n_qubits > MAX_BITS:
        reasons.append(f"it takes at most {MAX_BITS} qubits")
    return reasons

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron, Reuploading

torch = pytest.importorskip("torch")
from qperceptron.torch import PerceptronLayer  # noqa: E402

MODEL = Perceptron.random(2, 2, 2, taus=[0.5, 1], angle_scale=1, seed=0)
STATES = dense.random_states(np.random.default_rng(0), 3, 2)


@pytest.mark.parametrize(
    ("model", "inputs", "options"),
    [
        (MODEL, STATES, {"observables": ["X0 Z2", {"Y3": 0.5}]}),
        (MODEL, dense.random_states(np.random.default_rng(0), 4, 1).reshape(2, 2, 2), {"states": "products"}),
        (Reuploading.random(4, MODEL, seed=0), STATES.real, {}),
    ],
)
def test_gradcheck_on_parameters_and_inputs(model, inputs, options):
    layer = PerceptronLayer(model, **options).double()
    names = [name for name, _ in layer.named_parameters()]

    def call(inputs, *parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), inputs)

    assert torch.autograd.gradcheck(call, (torch.tensor(inputs, requires_grad=True), *layer.parameters()))


def test_values_frozen_entries_and_bad_input():
    layer = PerceptronLayer(MODEL.freeze("taus", couplings=[True, False]))
    values = layer(torch.tensor(STATES))
    assert values.dtype == torch.float32
    assert_allclose(values.detach(), MODEL.expect(STATES), atol=1e-5)
    values.sum().backward()
    torch.optim.AdamW(layer.parameters(), lr=0.1, weight_decay=0.5).step()
    moved = abs(layer.to_model().couplings - np.array(MODEL.couplings)) > 1e-6
    assert (moved[..., 0].any(), moved[..., 1].all(), layer.taus.tolist()) == (False, True, [0.5, 1])
    with pytest.raises(ValueError, match="row 0 is not normalised"):
        layer(torch.ones(3, 4))

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector

import dense
from qperceptron import Perceptron, Reuploading

torch = pytest.importorskip("torch")
from qperceptron.torch import PerceptronLayer, autograd  # noqa: E402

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


def one_input_layer(**options):
    ones = {"couplings": [[[1.0]]], "detuning": [[1.0]], "drive": [[1.0]], "taus": [1.0]}
    return PerceptronLayer(Perceptron.from_arrays(angles=np.zeros((1, 2, 2, 3)), **ones), **options).double()


def output_at(layer, angle):
    return layer(torch.stack([angle.cos(), angle.sin()])[None]).sum()


def exact_derivatives(angle):
    """Of cos(x)^2 z0 + sin(x)^2 z1, where the field on the output is 0 or -2."""
    z0, z1 = (1 - 2 * np.sin(np.hypot(field, 1)) ** 2 / (field**2 + 1) for field in (0, -2))
    return (z1 - z0) * np.sin(2 * angle), 2 * (z1 - z0) * np.cos(2 * angle)


def test_second_derivatives_by_autograd():
    angle = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(output_at(one_input_layer(), angle), angle, create_graph=True)
    (second,) = torch.autograd.grad(first, angle)
    assert_allclose([first.item(), second.item()], exact_derivatives(0.3), atol=1e-12)
    assert round(second.item(), 3) == 1.929

    (first,) = torch.autograd.grad(
        output_at(one_input_layer(engine="kernel"), angle), angle, create_graph=True
    )
    with pytest.raises(ValueError, match='engine="xla"'):
        torch.autograd.grad(first, angle)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_the_functional_transformations():
    layer, angles = one_input_layer(), torch.tensor([0.3, 1.1], dtype=torch.float64)

    def output(angle):
        return output_at(layer, angle)

    first, second = exact_derivatives(angles.numpy())
    assert_allclose(torch.vmap(output)(angles).detach(), [output(angle).item() for angle in angles])
    assert_allclose(torch.vmap(torch.func.grad(output))(angles).detach(), first)
    assert_allclose(torch.func.jacrev(torch.vmap(output))(angles).detach(), np.diag(first), atol=1e-12)
    assert_allclose(torch.func.hessian(output)(angles[0]).detach(), second[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_a_compiled_network_gives_the_same_gradient():
    network = torch.nn.Sequential(PerceptronLayer(MODEL), torch.nn.Tanh()).double()
    gradients = [
        torch.autograd.grad(each(torch.tensor(STATES)).sum(), network[0].couplings)[0]
        for each in (network, torch.compile(network, backend="aot_eager"))
    ]
    assert gradients[0].abs().min() > 0
    assert_allclose(*gradients)


@pytest.mark.parametrize("on_card", [False, True])
def test_tensors_pass_by_dlpack(on_card, monkeypatch):
    monkeypatch.setattr(autograd, "_is_on_jaxs_card", lambda tensor: on_card)
    if on_card:
        monkeypatch.setattr(torch.Tensor, "cpu", None)
    layer, states = PerceptronLayer(MODEL).double(), torch.tensor(STATES, requires_grad=True)
    assert np.asarray(autograd.to_array(states)).ctypes.data == states.data_ptr()
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    monkeypatch.setattr(torch, "from_numpy", None)
    layer(states).sum().backward()
    expected = jax.grad(lambda states: MODEL.expect(states).sum())(STATES).conj()
    assert_allclose(states.grad.tolist(), expected, atol=1e-6)


def test_arrays_and_other_libraries_states_are_inputs_too():
    layer = PerceptronLayer(Perceptron.random(2, seed=0))
    wanted = layer(torch.eye(4)[2:3]).detach()
    assert_allclose(layer(np.eye(4)[2:3]).detach(), wanted, atol=1e-6)
    assert_allclose(layer([Statevector.from_label("01")]).detach(), wanted, atol=1e-6)

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron, datasets, protocols


@pytest.mark.parametrize(
    ("sign", "ring", "ground", "product"), [(1, True, -8, -4), (1, False, -6.464102, -3), (-1, False, -3, -3)]
)
def test_the_heisenberg_gap_is_found_and_certified(sign, ring, ground, product):
    gap = protocols.entanglement_gap(datasets.spin_chain(4, sign, sign, sign, ring=ring), 4)
    assert_allclose([gap.ground_energy, gap.product_energy], [ground, product], atol=1e-6)
    assert gap.gap - 1e-3 < gap.certified_gap <= gap.gap


def test_the_gap_of_a_longer_ring_has_no_certificate():
    gap = protocols.entanglement_gap(datasets.spin_chain(8, ring=True), 8, starts=4)
    assert (gap.gap / 8, gap.certified_gap) == (pytest.approx(0.825547, abs=1e-6), None)


def test_the_bound_for_the_singlet_projector_is_a_half():
    singlet = np.array([0, 1, -1, 0]) / np.sqrt(2)
    assert -0.5001 < protocols.separable_bound(-np.outer(singlet, singlet)) <= -0.5


@pytest.mark.parametrize("seed", range(3))
def test_any_perceptron_certifies_to_a_tight_witness(seed):
    rng = np.random.default_rng(seed)
    model = Perceptron.random(3, 1, 3, taus=[0.5, 1], angle_scale=1, seed=rng)
    witness = protocols.Witness(model, rng.normal(size=(2, 1)))
    worst, values = protocols.lowest_product_states(witness.operator, 100, seed=rng)
    assert 0 <= values[0] < 0.02
    assert not witness.detects(worst).any()
    assert not witness.detects(worst.to_dense() * (1 + 4e-5)).any()
    assert not witness.detects(worst.to_dense().astype(np.complex64)).any()
    assert not witness.detects(worst.to_dense().round(5)).any()
    states = dense.random_states(rng, 4, 3)
    assert_allclose(
        witness.score(states), dense.means(states[:, None], [witness.operator]).ravel(), atol=1e-12
    )


@pytest.mark.parametrize(("family", "least"), [("Heisenberg", 1.0), ("Ising", 0.1)])
def test_a_witness_from_few_states_detects_them(family, least):
    states, labels = datasets.ground_states(family, 30, seed=0)
    detected = protocols.train_witness(states, labels, seed=0).detects(states)
    assert detected[labels == "entangled"].mean() >= least
    assert not detected[labels == "separable"].any()


@pytest.mark.parametrize("family", ["Heisenberg", "XY", "Ising", "XXZ", "XYZ"])
def test_spin_model_labels_are_true(family):
    states, labels = datasets.ground_states(family, 10, seed=0)
    purest_cut = np.min([protocols.purity(states, [qubit]) for qubit in range(4)], 0)
    assert ((purest_cut < 1 - 1e-10) == (labels == "entangled")).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: protocols.separable_bound(np.eye(128)), "reach 6 qubits"),
        (lambda: protocols.separable_bound(np.triu(np.ones((4, 4)))), "Hermitian"),
        (lambda: protocols.train_witness(np.eye(4), [0, 1, 0, 1]), '"entangled" and "separable"'),
        (lambda: datasets.ground_states(n_sites=3), "no unique ground state"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

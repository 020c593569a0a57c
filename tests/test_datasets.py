import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qperceptron import datasets


def as_strings(patterns):
    return ["".join(map(str, row)) for row in patterns]


def test_patterns_are_the_papers():
    assert as_strings(datasets.phase_patterns("Z3")) == ["10010010", "01001001", "00100100"]
    assert as_strings(datasets.phase_patterns("Z4")) == ["10001000", "01000100", "00100010", "00010001"]


def test_phase_noise_is_uniform_up_to_the_error():
    states, labels = datasets.phases(["Z2", "disordered"], 1000, error=0.3, seed=0)
    ones = states.amplitudes[..., 1] ** 2
    ordered = ones[labels == "Z2"]
    assert set(as_strings(ordered.round().astype(int))) == {"10101010", "01010101"}
    quantiles = [0, 0.25, 0.5, 1]
    assert_allclose(
        np.quantile(abs(ordered - ordered.round()), quantiles), 0.3 * np.array(quantiles), atol=0.01
    )
    assert_allclose(np.quantile(ones[labels == "disordered"], quantiles), quantiles, atol=0.03)
    assert_array_equal(datasets.phases(["Z2", "disordered"], 1000, seed=0)[0].amplitudes, states.amplitudes)


def test_families_are_the_papers_tables():
    assert [pair[1] for pair in datasets.family_branches(4)["tri-separable"]] == ["0011", "1001", "1100"]
    sizes = {name: len(members) for name, members in datasets.family_branches(8).items()}
    assert sizes == {"separable": 1, "bi-separable": 8, "tri-separable": 7, "inseparable": 2}


@pytest.mark.parametrize("n", [3, 4, 8])
def test_noise_meets_the_fidelity_window_and_keeps_the_entanglement(n):
    families = datasets.family_branches(n)
    free_qubits = {"separable": n, "tri-separable": 2, "bi-separable": 1}
    for state, label in zip(*datasets.entanglement_families(n, 24, seed=0), strict=True):
        fidelity = max(
            sum(state[int(b, 2)] for b in branches) ** 2 / len(branches) for branches in families[label]
        )
        assert 0.93 <= fidelity <= 0.97
        assert np.linalg.norm(state) == pytest.approx(1)
        cuts = [np.moveaxis(state.reshape((2,) * n), qubit, 0).reshape(2, -1) for qubit in range(n)]
        assert sum(np.linalg.svd(cut)[1][1] < 1e-12 for cut in cuts) == free_qubits.get(label, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.phases(["Z2", "liquid"]), "liquid"),
        (lambda: datasets.phases(error=30), "between 0 and 1"),
        (lambda: datasets.entanglement_families(2), "at least 3"),
        (lambda: datasets.entanglement_families(50), "of memory"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

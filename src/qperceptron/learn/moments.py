"""Means of short Pauli strings in states: what a classical model is given to compete with."""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from qperceptron.model import DensityMatrices, MatrixProductStates, ProductStates, States
from qperceptron.model.states import count_inputs

WINDOW = 3  # neighbouring sites

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def bloch_vectors(states: States) -> np.ndarray:
    """<X> of every qubit, then <Y>, then <Z>: shape `(states, 3 N)`."""
    by_qubit = np.stack(list(_windows(states, 1)), 2)
    return by_qubit[:, 1:].reshape(len(states), -1)


def neighbouring_strings(states: States) -> np.ndarray:
    """The mean of every Pauli string that fits within `WINDOW` neighbouring sites, each string once."""
    width = min(WINDOW, count_inputs(states))
    *others, last = _windows(states, width)
    # A string that starts with the identity is also in the next window.
    return np.hstack([*(means[:, 4 ** (width - 1) :] for means in others), last[:, 1:]])


def count_strings(n_qubits: int) -> int:
    """The number of `neighbouring_strings`."""
    width = min(WINDOW, n_qubits)
    return (n_qubits - width) * 3 * 4 ** (width - 1) + 4**width - 1


def zz_pairs(states: States) -> np.ndarray:
    """<Z_i Z_j> for all i < j, with j running fastest."""
    n = count_inputs(states)
    first, second = np.triu_indices(n, 1)
    if isinstance(states, ProductStates):
        z = abs(np.asarray(states.amplitudes)) ** 2 @ [1.0, -1.0]
        return z[:, first] * z[:, second]
    if isinstance(states, MatrixProductStates):
        return _chain_pairs(np.asarray(states.tensors))[:, first, second]
    if isinstance(states, DensityMatrices):
        populations = np.asarray(states.matrices).diagonal(axis1=1, axis2=2).real
    else:
        populations = abs(np.asarray(states)) ** 2
    signs = [1 - 2 * (np.arange(2**n) >> n - 1 - qubit & 1).astype(np.int8) for qubit in range(n)]
    pairs = np.zeros((len(states), len(first)))
    for k, (i, j) in enumerate(zip(first, second, strict=True)):
        pairs[:, k] = populations @ (signs[i] * signs[j])
    return pairs


def _windows(states: States, width: int) -> Iterator[np.ndarray]:
    """For each run of `width` sites, the means of its `4**width` strings of I, X, Y and Z."""
    if isinstance(states, ProductStates):
        zero, one = np.moveaxis(np.asarray(states.amplitudes), -1, 0)
        coherence, z = 2 * zero.conj() * one, abs(zero) ** 2 - abs(one) ** 2
        qubits = np.stack([np.ones_like(z), coherence.real, coherence.imag, z], -1).swapaxes(0, 1)
        for start in range(len(qubits) - width + 1):
            yield reduce(_outer, qubits[start : start + width])
        return
    strings = np.array([reduce(np.kron, word).T.ravel() for word in product(_PAULIS, repeat=width)])
    for matrices in _reduced_matrices(states, width):
        yield (matrices.reshape(len(states), -1) @ strings.T).real


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _reduced_matrices(states: States, width: int) -> Iterator[np.ndarray]:
    """For each run of `width` sites, the density matrices with all other sites traced out."""
    if isinstance(states, MatrixProductStates):
        yield from _chain_matrices(np.asarray(states.tensors), width)
        return
    n = count_inputs(states)
    for start in range(n - width + 1):
        axes = 2**start, 2**width, 2 ** (n - start - width)
        if isinstance(states, DensityMatrices):
            yield np.einsum("blprlqr->bpq", np.asarray(states.matrices).reshape(-1, *axes, *axes))
        else:
            block = np.asarray(states).reshape(-1, *axes).swapaxes(1, 2).reshape(len(states), 2**width, -1)
            yield block @ block.conj().swapaxes(1, 2)


def _chain_matrices(tensors: np.ndarray, width: int) -> Iterator[np.ndarray]:
    count, length, bond = tensors.shape[:3]
    left, rights = _edge(tensors), _right_environments(tensors)
    for start in range(length - width + 1):
        block = tensors[:, start]
        for site in range(start + 1, start + width):
            block = block.reshape(count, -1, bond) @ tensors[:, site].reshape(count, bond, -1)
        closed = (left @ block.reshape(count, bond, -1)).reshape(count, -1, bond) @ rights[start + width]
        ket, bra = (
            part.reshape(count, bond, -1, bond).swapaxes(1, 2).reshape(count, 2**width, -1)
            for part in (closed, block.conj())
        )
        yield ket @ bra.swapaxes(1, 2)
        left = _past_site(left, tensors[:, start])


def _chain_pairs(tensors: np.ndarray) -> np.ndarray:
    """<Z_i Z_j> at `[state, i, j]`, for i < j."""
    count, length = tensors.shape[:2]
    pairs, rights = np.zeros((count, length, length)), _right_environments(tensors)
    lefts = _edge(tensors)[None]  # the first has no Z; the others have one, on each earlier site in turn
    for site in range(length):
        with_z = _past_site(lefts, tensors[:, site], sign_of_one=-1)
        pairs[:, :site, site] = np.einsum("ibkl,blk->bi", with_z[1:], rights[site + 1]).real
        lefts = np.concatenate([_past_site(lefts, tensors[:, site]), with_z[:1]])
    return pairs


def _edge(tensors: np.ndarray) -> np.ndarray:
    """The environment beyond either end of the chains."""
    edge = np.zeros((len(tensors), tensors.shape[2], tensors.shape[2]), tensors.dtype)
    edge[:, 0, 0] = 1
    return edge


def _past_site(left: np.ndarray, site: np.ndarray, sign_of_one: int = 1) -> np.ndarray:
    """A left environment, indexed by bra and ket, moved one site to the right."""
    zero, one = (matrix.conj().swapaxes(1, 2) @ left @ matrix for matrix in np.moveaxis(site, 2, 0))
    return zero + sign_of_one * one


def _right_environments(tensors: np.ndarray) -> list[np.ndarray]:
    """Item k holds the sites from k on, indexed by ket and bra."""
    rights = [_edge(tensors)]
    for site in tensors.swapaxes(0, 1)[::-1]:
        rights.append(_past_site(rights[-1], site.conj().swapaxes(1, 3)))
    return rights[::-1]

"""Matrix product states on the host, under operators that are sums of products.

A state is a list of tensors (left, 2, right). An operator is an array (terms, sites, 2, 2). General libraries
would hold it as a matrix product operator, and multiply its bond's zeros. Nothing here calls JAX.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from qperceptron.limits import check_fits

Chain = list[np.ndarray]

# Of a sketch over the bond that is kept. At `max_bond` the tail is heavy, and takes more to resolve.
_OVERSAMPLING, _CAPPED_OVERSAMPLING = 1.2, 1.5
_SMALL_BOND, _NEGLIGIBLE = 32, 1e-26  # bonds this small cost too little to be worth truncating
_GROWTH = 1.6  # of a sketch that proved too small
_COARSE = 1e-10  # of weight: single precision misses a hundredth of this
_COPIES = 3
_SMALL_MATRIX = 400
_BYTES_AT_ONCE = 1 << 27
_THREADS_LOCK, _pools = Lock(), cache(ThreadpoolController)


def bytes_needed(n_sites: int, n_terms: int, bond: int) -> int:
    """For the environments of one sweep."""
    return 16 * _COPIES * n_sites * n_terms * bond**2 // 2


def _carry_right(left: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """(terms, rows, a) and a tensor (a, 2, c) to (terms, rows, 2, c)."""
    return (left.reshape(-1, len(tensor)) @ tensor.reshape(len(tensor), -1)).reshape(*left.shape[:2], 2, -1)


@contextmanager
def _threads_for(matrix: np.ndarray) -> Iterator[None]:
    """LAPACK takes twice as long on a small matrix with two threads as with one."""
    with _THREADS_LOCK, _pools().limit(limits=1 if min(matrix.shape) < _SMALL_MATRIX else None):
        yield


def _random_probes(operator: np.ndarray, chain: Chain, rank: int, dtype: type) -> Chain:
    """For each bond, what `rank` random product states see of the left: shape `(terms, rank, bond)`."""
    rng, tiny = np.random.default_rng(0), np.finfo(np.float32).tiny
    probes: Chain = [np.ones((len(operator), rank, 1), dtype)]
    for site, tensor in enumerate(chain[:-1]):
        carried = _carry_right(probes[-1], tensor.astype(dtype))
        factors = (rng.normal(size=(rank, 4)).view(complex) @ operator[:, site]).astype(dtype)
        probe = (factors[:, :, None] @ carried)[:, :, 0]
        probe *= 1 / (abs(probe[0]).max(1) + abs(probe[-1]).max(1) + tiny)[None, :, None]
        probes.append(probe)
    return probes


def _leading_probes(operator: np.ndarray, chain: Chain, rank: int) -> Chain:
    """The same for the left's own leading states.

    It is slower, but product states favour some branches of an entangled state exponentially in its length.
    """
    probes: Chain = [np.ones((len(operator), 1, 1), complex)]
    for site, tensor in enumerate(chain[:-1]):
        carried = operator[:, None, site] @ _carry_right(probes[-1], tensor)
        rows = carried.transpose(1, 2, 0, 3).reshape(2 * carried.shape[1], -1)
        rows = rows / (np.linalg.norm(rows) or 1)
        with _threads_for(rows):
            if len(rows) > rows.shape[1]:
                rows = np.linalg.qr(rows, "r")
            if len(rows) > rank:
                rows = np.linalg.eigh(rows @ rows.conj().T)[1][:, : -rank - 1 : -1].conj().T @ rows
        probes.append(rows.reshape(len(rows), len(operator), -1).swapaxes(0, 1))
    return probes


def _sketch(operator: np.ndarray, chain: Chain, probes: Chain) -> Chain:
    """The operator on the state, in right-canonical form with a bond for each probe.

    This is successive randomised compression (Camano, Epperly and Tropp): the span of what the probes leave
    on the right of each bond is kept. Only that span is found in the probes' precision.
    """
    n_terms, dtype = len(operator), probes[0].dtype
    right, result = np.ones((1, n_terms, 1), complex), []
    for site in reversed(range(len(chain))):
        tensor, probe = chain[site], probes.pop()
        n_left = len(tensor)
        block = (tensor.reshape(2 * n_left, -1) @ right.reshape(len(right), -1)).reshape(
            n_left, 2, n_terms, -1
        )
        block = (operator[None, :, site] @ block.swapaxes(1, 2)).reshape(n_left * n_terms, -1)
        if not site:
            result.append(block.sum(0).reshape(1, 2, -1))
            break
        kept = min(probe.shape[1], *block.shape, 2 ** min(site, 30) + 2)
        seen = probe[:, :kept].transpose(1, 2, 0).reshape(kept, -1) @ block.astype(dtype, copy=False)
        with _threads_for(seen):
            basis = np.linalg.qr(seen.T.astype(complex))[0]  # SciPy's threads would fight NumPy's
        result.append(basis.T.reshape(kept, 2, -1))
        right = (block @ basis.conj()).reshape(n_left, n_terms, kept)
    return result[::-1]


def _truncate(chain: Chain, budget: float, max_bond: int) -> tuple[Chain, float]:
    """Cut at most `budget` of a right-canonical state's weight at each bond. Also return the total."""
    result, carried, lost = [], np.ones((1, 1)), 0.0
    for tensor in chain[:-1]:
        matrix = (carried @ tensor.reshape(len(tensor), -1)).reshape(2 * len(carried), -1)
        try:
            with _threads_for(matrix):
                vectors, values, rest = np.linalg.svd(matrix, full_matrices=False)
        except np.linalg.LinAlgError:  # the fast driver can fail to converge
            vectors, values, rest = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
        tails = np.append(np.cumsum(values[::-1] ** 2)[::-1], 0)
        tails /= tails[0] or 1
        kept = min(max((tails > budget).sum(), (tails[:_SMALL_BOND] > _NEGLIGIBLE).sum(), 1), max_bond)
        result.append(vectors[:, :kept].reshape(-1, 2, kept))
        carried, lost = values[:kept, None] * rest[:kept], lost + tails[kept]
    return [*result, np.tensordot(carried, chain[-1], 1)], lost


def apply(
    operator: np.ndarray, chain: Chain, budget: float, max_bond: int | None, careful: bool
) -> tuple[Chain, float]:
    """The operator on the state, and the share of weight cut: at most `budget`, if `max_bond` allows."""
    bond = max(map(len, chain))
    exact = min(len(operator) * bond, 2 ** min(len(chain) // 2, 30))
    limit, guess = min(max_bond or exact, exact), max(4 * bond, 2 * _SMALL_BOND)
    dtype = np.complex64 if budget > _COARSE else np.complex128
    while True:
        guess = limit if _GROWTH * guess > limit else guess
        rank = min(
            round((_CAPPED_OVERSAMPLING if guess == max_bond else _OVERSAMPLING) * guess) + 4, exact + 2
        )
        check_fits(
            bytes_needed(len(chain), len(operator), int((rank * bond) ** 0.5)) + 100 * len(chain) * rank**2,
            f"A matrix product state with bonds of {guess}",
            "Raise the model's `tolerance`, or set `max_bond` and read the error from `expect_truncated`.",
        )
        probes = (
            _leading_probes(operator, chain, rank)
            if careful
            else _random_probes(operator, chain, rank, dtype)
        )
        result, lost = _truncate(_sketch(operator, chain, probes), budget / len(chain), limit)
        if guess == limit or max(map(len, result)) <= guess:
            return result, lost
        guess = round(_GROWTH * guess)


def _environments(bra: Chain, operator: np.ndarray, ket: Chain) -> Iterator[np.ndarray]:
    """Each term's <bra|operator|ket> left of each bond, ends included: shape `(terms, bra's, ket's)`."""
    left = np.ones((len(operator), 1, 1), complex)
    yield left
    for site, (upper, lower) in enumerate(zip(bra, ket, strict=True)):
        carried = (left[:, None] @ lower.swapaxes(0, 1).copy()[None]).reshape(len(left), 2, -1)
        carried = (operator[:, site] @ carried).reshape(len(left), 2 * len(upper), -1)
        left = upper.T.reshape(-1, 2 * len(upper)).conj() @ carried
        yield left


def _right_environments(bra: Chain, operator: np.ndarray, ket: Chain) -> list[np.ndarray]:
    """The same right of each site, with the first site's last."""
    bra, ket = ([tensor.T for tensor in chain[::-1]] for chain in (bra, ket))
    return list(_environments(bra, operator[:, ::-1], ket))[:-1]


def bracket(bra: Chain, operator: np.ndarray, ket: Chain) -> complex:
    for left in _environments(bra, operator, ket):
        total = left.sum()
    return total


def slopes(bra: Chain, operator: np.ndarray, ket: Chain, of_ket: bool = False) -> tuple[np.ndarray, Chain]:
    """The derivatives of `bracket` along each entry of the operator and, if asked, of the ket."""
    rights = _right_environments(bra, operator, ket)
    of_operator, of_tensors = np.empty_like(operator), []
    for site, left in zip(range(len(ket)), _environments(bra, operator, ket), strict=False):
        upper = (bra[site].conj().reshape(2 * len(bra[site]), -1) @ rights.pop()).reshape(
            len(left), len(bra[site]), -1
        )
        around = (left.swapaxes(1, 2) @ upper).reshape(len(left), len(ket[site]), 2, -1)
        of_operator[:, site] = np.tensordot(around, ket[site], ((1, 3), (0, 2)))
        if of_ket:
            of_tensors.append(np.tensordot(around, operator[:, site], ((0, 2), (0, 1))).swapaxes(1, 2))
    return of_operator, of_tensors


def pairs_are_cheaper(bra: Chain, operator: np.ndarray, ket: Chain, max_bond: int | None) -> bool:
    """Whether `slopes_behind` takes fewer products than `apply` on the bra, with bonds that grow fivefold."""
    upper, lower = max(map(len, bra)), max(map(len, ket))
    grown = min(5 * upper, max_bond or math.inf, 2 ** (len(bra) // 2))
    return len(operator) * lower * (upper + lower) < 2 * grown * (upper + grown)


def slopes_behind(
    outer: np.ndarray, bra: Chain, operator: np.ndarray, ket: Chain
) -> tuple[np.ndarray, Chain]:
    """`slopes` with `outer` on the bra. It sums over pairs of terms, and so truncates nothing."""
    per_term = bytes_needed(
        len(ket), len(operator), int((max(map(len, bra)) * max(map(len, ket))) ** 0.5) + 2
    )
    of_operator, of_tensors = np.zeros_like(operator), [np.zeros_like(tensor) for tensor in ket]
    for terms in np.array_split(outer.conj(), min(len(outer), len(outer) * per_term // _BYTES_AT_ONCE + 1)):
        pairs = np.einsum("jnsr,knst->jknrt", terms, operator, optimize=True)
        of_pairs, parts = slopes(bra, pairs.reshape(-1, *operator.shape[1:]), ket, of_ket=True)
        of_operator += np.einsum("jnsr,jknrt->knst", terms, of_pairs.reshape(pairs.shape), optimize=True)
        of_tensors = list(map(np.add, of_tensors, parts))
    return of_operator, of_tensors


def tangent(operator: np.ndarray, ket: Chain, point: Chain) -> Chain:
    """The operator on the ket, projected on the changes of the left-canonical `point` that keep its bonds."""
    after: Chain = []
    carried = np.ones((1, 1))
    for tensor in point[::-1]:
        basis, carried = np.linalg.qr((tensor @ carried.T).reshape(len(tensor), -1).T)
        after.insert(0, basis.T.reshape(basis.shape[1], 2, -1))
    rights = _right_environments(after, operator, ket)
    result = []
    for site, left in zip(range(len(ket)), _environments(point, operator, ket), strict=False):
        before = point[site]
        image = (operator[:, None, site] @ _carry_right(left, ket[site])).reshape(
            len(left), 2 * len(before), -1
        )
        change = (image @ rights.pop().swapaxes(1, 2)).sum(0)
        if site < len(ket) - 1:
            basis = before.reshape(len(change), -1)
            change -= basis @ (basis.conj().T @ change)
        # The first part of a bond has the change yet to come, and the second has it behind.
        zeros = np.zeros((len(after[site]), 2, before.shape[2]))
        result.append(
            np.concatenate(
                [np.dstack([before, change.reshape(len(before), 2, -1)]), np.dstack([zeros, after[site]])]
            )
        )
    result[0], result[-1] = result[0][:1], result[-1][:, :, 1:]
    return result


def squared_norm(chain: Chain) -> float:
    return bracket(chain, np.broadcast_to(np.eye(2), (1, len(chain), 2, 2)), chain).real


def unpadded(tensors: np.ndarray) -> tuple[Chain, list[np.ndarray]]:
    """A state from an array (sites, bond, 2, bond), and at each bond the indices that it uses."""
    used = [
        np.flatnonzero(tensors[k].any((0, 1)) | tensors[k + 1].any((1, 2))) for k in range(len(tensors) - 1)
    ]
    used = [np.array([0]), *used, np.array([0])]
    return [
        tensor[np.ix_(used[k], np.arange(2), used[k + 1])].astype(complex) for k, tensor in enumerate(tensors)
    ], used

"""Results of Qiskit's backends and samplers. Classical bit 0 becomes the first site."""

import base64
import io
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qperceptron.io.runs import Run, from_strings, repeated, without_shots
from qperceptron.limits import check_fits

_MOST_UNPACKED_BYTES = 1 << 30


def from_experiments(content: Mapping[str, Any]) -> Iterator[Run]:
    """A run for each circuit of `Result.to_dict()`, or of a sampler's result from IBM's REST interface."""
    for experiment in content["results"]:
        data, header = experiment.get("data") or {}, experiment.get("header") or {}
        registers = [own for own in data.values() if isinstance(own, Mapping) and "samples" in own]
        if not experiment.get("success", True):
            run = without_shots()
        elif registers:
            run = Run(np.hstack([_from_hexadecimal(own["samples"], own["num_bits"]) for own in registers]))
        elif not (counts := data.get("counts")):
            raise ValueError("this Qiskit result holds no counts. Measure the qubits, and run with shots.")
        elif all(key.startswith("0x") for key in counts):
            run = Run(repeated(_from_hexadecimal(list(counts), int(header["memory_slots"])), counts))
        else:
            run = from_strings(counts, "qiskit")
        name = str(header.get("name", "")) if len(content["results"]) > 1 else ""
        yield replace(run, source=name, task=str(content.get("job_id") or ""))


def _from_hexadecimal(keys: list[str], n_bits: int) -> np.ndarray:
    check_fits(4 * len(keys) * n_bits, f"Shots of {n_bits} bits", "Is that number right?")
    numbers = [int(key, 16) for key in keys]
    if max(numbers).bit_length() > n_bits:
        raise ValueError(f"the outcome {max(numbers):#x} does not fit in {n_bits} classical bits.")
    packed = b"".join(number.to_bytes((n_bits + 7) // 8) for number in numbers)
    return _unpacked(np.frombuffer(packed, np.uint8).reshape(len(keys), -1), n_bits)


def _unpacked(packed: np.ndarray, n_bits: int) -> np.ndarray:
    """Qiskit packs a shot into bytes, with bit 0 lowest in the last one."""
    return np.unpackbits(packed, axis=-1)[..., ::-1][..., :n_bits]


def from_registers(registers: Iterable[tuple[np.ndarray, int]]) -> Iterator[Run]:
    """A run for each set of parameters of a sampler's circuit, from each register's bytes and width."""
    parts = [_unpacked(*register) for register in registers]
    if not parts:
        raise ValueError("this Qiskit result holds no measured bits. Measure the qubits, with a sampler.")
    bits = np.concatenate(parts, -1)
    return map(Run, bits.reshape(-1, *bits.shape[-2:]))


def from_encoded(content: Mapping[str, Any]) -> Iterator[Run]:
    """The runs of a result that `RuntimeEncoder` saved, as IBM's downloads are."""
    value = content["__value__"]
    if content["__type__"] == "Result":
        return from_experiments(value)
    if "pub_results" in value:
        return (run for pub in value["pub_results"] for run in from_encoded(pub))
    fields = value["data"]["__value__"]["fields"].values()
    registers = [field["__value__"] for field in fields if field["__type__"] == "BitArray"]
    return from_registers((_decoded(own["array"]["__value__"]), own["num_bits"]) for own in registers)


def _decoded(text: str) -> np.ndarray:
    try:
        saved = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED_BYTES)
    except zlib.error as error:
        raise ValueError(f"a packed array is damaged: {error}.") from None
    check_fits(16 * len(saved), "These shots", "Split the file.")
    return np.lib.format.read_array(io.BytesIO(saved), allow_pickle=False)

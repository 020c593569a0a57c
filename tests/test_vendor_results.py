"""Each vendor's results, made by its own SDK where that is installed, read with the first qubit first."""

import base64
import io
import json
import zlib

import numpy as np
import pulser
import pytest
from braket.circuits import Circuit
from braket.default_simulator import StateVectorSimulator
from braket.devices import LocalSimulator
from numpy.testing import assert_allclose
from pulser_simulation import QutipBackendV2, QutipConfig
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.primitives import StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator

from atoms import PUBLIC_DATA
from qperceptron import rydberg
from qperceptron.io import read_shots

ONES = [1, 1, 0, 1, 0, 0, 0, 0, 1, 0]  # more than a byte, and no mirror image of itself
SHOTS = [
    {"pre_sequence": [1, 1, 1], "post_sequence": [0, 1, 1]},
    {"pre_sequence": [1, 1, 1], "post_sequence": [0, 1, 1]},
    {"pre_sequence": [1, 0, 1], "post_sequence": [1, 0, 0]},
]
QUERA = {
    "task_status": "Completed",
    "shot_outputs": [
        *(shot | {"shot_status": "Completed"} for shot in SHOTS),
        {"shot_status": "MissingMeasurement", "pre_sequence": [], "post_sequence": []},
    ],
}


def strings(source, **options):
    """The different shots of each run."""
    return [np.unique(run.bits, axis=0).tolist() for run in read_shots(source, **options)]


def as_json(content):
    return json.loads(json.dumps(content, default=str))


def test_pulsers_default_result_and_a_tuple_are_read_but_early_bit_strings_are_not():
    sequence = pulser.Sequence(pulser.Register({"a": (0, 0), "b": (20, 0)}), pulser.MockDevice)
    sequence.declare_channel("local", "rydberg_local", initial_target="a")
    sequence.add(pulser.Pulse.ConstantPulse(500, 2 * np.pi, 0, 0), "local")

    def sampled_at(*times):
        observable = pulser.backend.BitStrings(evaluation_times=times, num_shots=10)
        return QutipBackendV2(sequence, config=QutipConfig(observables=[observable])).run()

    np.random.seed(0)  # noqa: NPY002
    default, both, early = QutipBackendV2(sequence).run(), sampled_at(0.01, 1), sampled_at(0.5)
    assert strings((default, both, json.loads(both.to_abstract_repr()))) == [[[1, 0]]] * 3
    for form in early, json.loads(early.to_abstract_repr()):
        with pytest.raises(ValueError, match="only up to 50%"):
            read_shots(form)


@pytest.mark.parametrize(
    "content",
    [
        QUERA,
        {"measurements": SHOTS},
        {"rgg": 2, "ger": 1},
        [
            {"measurements": None},
            {"measurements": SHOTS},
            None,
            {"task_status": "Failed", "shot_outputs": []},
        ],
        {"remote_batch": {"tasks": [[0, {"braket_task": {"task_result_ir": {"task_result_ir": QUERA}}}]]}},
        {"remote_batch": {"tasks": [[0, {"braket_task": {"task_result_ir": json.dumps(QUERA)}}]]}},
        {"hardware_task_shot_results": {"0": {"hardware_task": {}, "task_result_ir": QUERA}}},
    ],
)
def test_aquilas_formats_give_the_same_shots_with_or_without_defects(content):
    (run,) = read_shots(content)
    assert (run.bits.tolist(), run.dropped) == ([[1, 0, 0]] * 2, 1)
    (run,) = read_shots(content, keep_defects=True)
    assert (run.bits[2].tolist(), run.loaded[2].tolist(), run.dropped) == ([0, 0, 1], [True, False, True], 0)


def test_a_large_array_keeps_its_shots_with_a_mask():
    rng = np.random.default_rng(0)
    loaded, excited = rng.random((2, 200, 157)) < np.array([0.98, 0.3])[:, None, None]
    shots = [
        {"pre_sequence": before.tolist(), "post_sequence": after.tolist()}
        for before, after in zip(1 * loaded, 1 * (loaded & ~excited), strict=True)
    ]
    assert len(read_shots({"measurements": shots})[0].bits) == loaded.all(1).sum() < 20
    (run,) = read_shots({"measurements": shots}, keep_defects=True)
    assert (run.loaded == loaded).all()
    assert (run.bits == excited & loaded).all()


def test_a_runs_schedule_is_one_copy_of_the_program_that_it_holds():
    def waveform(*values):
        return {"times": [0, 1e-6], "values": values}

    fields = {
        "rabi_frequency_amplitude": {"global": waveform(2e6, 2e6)},
        "rabi_frequency_phase": {"global": waveform(0, 0)},
        "detuning": {
            "global": waveform(0, 1e6),
            "local": waveform(0, 3e6) | {"lattice_site_coefficients": [0.5, 0.5, 1, 1]},
        },
    }
    task = {
        "task_ir": {
            "lattice": {"sites": [[0, 0], [0, 3e-5], [5e-6, 0], [5e-6, 3e-5]], "filling": [1] * 4},
            "effective_hamiltonian": {"rydberg": fields},
        },
        "parallel_decoder": {
            "mapping": [
                {"cluster_index": [0, k % 2], "global_location_index": k, "cluster_location_index": k // 2}
                for k in range(4)
            ]
        },
        "task_result_ir": {"shot_outputs": [{"pre_sequence": [1] * 4, "post_sequence": [1] * 4}]},
    }
    schedule = read_shots({"local_batch": {"tasks": [[0, {"quera_task": task}]]}})[0].schedule
    assert_allclose(schedule.positions, [[0, 0], [5, 0]])
    assert_allclose(schedule.rabi, 2)
    assert_allclose(schedule.total_detuning(), [[0, 0], [2.5, 4]])
    assert read_shots(QUERA)[0].schedule is None


def test_brakets_circuit_results_are_never_mirrored():
    circuit = Circuit().i(range(len(ONES))).x(np.flatnonzero(ONES).tolist())
    result = LocalSimulator().run(circuit, shots=4).result()
    saved = json.loads(StateVectorSimulator().run(circuit.to_ir("OPENQASM"), shots=4).json())
    shares = saved | {"measurements": None, "measurementProbabilities": result.measurement_probabilities}
    forms = [result, saved, shares, {"measurement_counts": result.measurement_counts}]
    for tool in None, "qiskit":
        assert [run.bits.tolist() for run in read_shots(forms, tool=tool)] == [[ONES] * 4] * 4
    assert strings(result.measurement_counts, tool="braket") == [[ONES]]


def test_qiskits_results_are_read_from_bit_zero():
    circuit = QuantumCircuit(QuantumRegister(10), ClassicalRegister(9, "b"), ClassicalRegister(1, "a"))
    circuit.x(np.flatnonzero(ONES).tolist())
    circuit.measure(range(10), range(10))
    result = BasicSimulator().run(circuit, shots=4, memory=True).result()
    sampled = StatevectorSampler().run([circuit], shots=4).result()
    registers = dict(sampled[0].data.items())
    rest = {
        name: {"samples": [hex(int(string, 2)) for string in own.get_bitstrings()], "num_bits": own.num_bits}
        for name, own in registers.items()
    }
    forms = [result, as_json(result.to_dict()), result.get_counts(), sampled, {"results": [{"data": rest}]}]
    forms.append(downloaded(registers))
    assert [run.bits.tolist() for run in read_shots(forms)] == [[ONES] * 4] * 6
    assert strings(result.get_memory(), tool="qiskit") == [[ONES]]
    assert strings(sampled[0].data.b) == [[ONES[:9]]]
    with pytest.raises(ValueError, match="Name the tool"):
        read_shots(result.get_memory())
    with pytest.raises(ValueError, match="how many bits"):
        read_shots(result.data()["counts"], tool="qiskit")


def downloaded(registers):
    """A sampler's result as IBM's `RuntimeEncoder` writes it."""

    def typed(name, value):
        return {"__type__": name, "__value__": value}

    fields = {}
    for name, own in registers.items():
        np.save(saved := io.BytesIO(), own.array)
        array = typed("ndarray", base64.b64encode(zlib.compress(saved.getvalue())).decode())
        fields[name] = typed("BitArray", {"array": array, "num_bits": own.num_bits})
    pub = typed("SamplerPubResult", {"data": typed("DataBin", {"fields": fields})})
    return typed("PrimitiveResult", {"pub_results": [pub]})


@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="needs the public result files")
def test_the_schedule_of_a_real_result_predicts_its_shots():
    for run in read_shots(PUBLIC_DATA / "aquila_two_atoms/sample_bloqade_batch.json"):
        assert isinstance(run.schedule, rydberg.Schedule)
        assert_allclose(run.schedule.densities(), run.bits.mean(0), atol=0.12)


@pytest.mark.parametrize(
    ("content", "tool"),
    [
        (np.array([[1, 0, 0]] * 2), "braket"),
        ([{"pre_sequence": [1, 1, 1], "post_sequence": [0, 1, 1]}] * 2, None),
        ({"id": "a1", "status": "DONE", "result": {"100": 2}}, "pulser"),
        ([{"success": False, "results": []}, {"001": 2}], "qiskit"),
    ],
)
def test_bare_lists_of_shots_and_records_of_jobs_are_read(content, tool):
    (run,) = read_shots(content, tool=tool)
    assert run.bits.tolist() == [[1, 0, 0]] * 2

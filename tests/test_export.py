"""Exported programs on the vendors' local emulators."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pulser
import pytest
from braket.analog_hamiltonian_simulator.rydberg.rydberg_simulator import RydbergAtomSimulator
from braket.devices import LocalSimulator
from numpy.testing import assert_allclose
from pulser_simulation import QutipBackendV2, QutipConfig
from qiskit import qasm3
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector

import dense
from qperceptron import Perceptron, ProductStates, QPClassifier, io, load, rydberg
from qperceptron.rydberg import DeviceError, NativePerceptron, Noise

BITS = np.arange(8)[:, None] >> np.arange(3)[::-1] & 1
STATES = ProductStates.from_bits(BITS)
ONE_LAYER = Perceptron.from_arrays(
    angles=np.zeros((1, 2, 4, 3)), couplings=[[[0.7, -1.1, 0.5]]], detuning=[[0.3]], drive=[[1.1]], taus=[1]
)
QUICK = {"noise": Noise(false_negative=0.1)}
pytestmark = pytest.mark.filterwarnings("ignore:.*typical.*:UserWarning")


def on_pulser(sequence):
    pulser.backend.Backend.validate_sequence(sequence, mimic_qpu=True)
    config = QutipConfig(observables=[pulser.backend.Occupation(one_state="r")])
    return 1 - 2 * np.real(QutipBackendV2(sequence, config=config).run().occupation[-1][-1])


def test_bit_inputs_on_aquila_match_the_ideal_perceptron_and_brakets_simulator():
    result = rydberg.export(ONE_LAYER, STATES, "braket", **QUICK)
    ideal = dense.means(dense.run_perceptron(ONE_LAYER.arrays(), np.eye(8)), [dense.pauli(4, {3: "Z"})])
    assert result.route == "bits"
    assert_allclose(result.outputs["compiled"], ideal, atol=0.03)
    assert_allclose(result.outputs["noisy"], 0.9 * result.outputs["compiled"] + 0.1, atol=1e-3)
    np.random.seed(0)  # noqa: NPY002
    for program, wanted in list(zip(result.programs(), result.outputs["compiled"], strict=True))[2::3]:
        rydberg.check(rydberg.from_braket(program), "aquila")
        (shots,) = io.read_shots(LocalSimulator("braket_ahs").run(program, shots=10000).result())
        assert shots.dropped == 0
        assert abs(1 - 2 * shots.bits[:, -1].mean() - wanted.item()) < 0.04


@pytest.mark.parametrize(
    "device", ["analog", pytest.param("weighted-analog", marks=pytest.mark.slow), "digital-analog"]
)
def test_native_models_match_pulsers_emulator(device):
    result = rydberg.export(NativePerceptron.random(2, device=device, seed=1), [[0.2, 0.9]], **QUICK)
    assert_allclose(
        [on_pulser(each) for each in result.programs()], result.outputs["compiled"].ravel(), atol=1e-3
    )
    assert result.error() < 1e-3
    assert ("modulated" in result.outputs) == (device != "digital-analog")


@pytest.mark.slow
def test_bit_inputs_match_pulsers_emulator():
    result = rydberg.export(ONE_LAYER, STATES, "pulser")
    assert result.device.name == "WeightedAnalogDevice"
    assert_allclose(
        [on_pulser(each) for each in result.programs()], result.outputs["compiled"].ravel(), atol=1e-3
    )


def test_two_layers_by_shelving_match_the_ideal_perceptron():
    arrays = Perceptron.random(3, n_layers=2, angle_scale=1, seed=0).arrays() | {
        "couplings": np.array([[[1, -0.6, 0.8]], [[-0.7, 0.42, 0.56]]])
    }
    states = ProductStates(
        np.concatenate([STATES.amplitudes[5:7], dense.random_states(np.random.default_rng(0), 3, 1)[None]])
    )
    result = rydberg.export(Perceptron.from_arrays(**arrays), states, "pulser", **QUICK)
    ideal = dense.means(dense.run_perceptron(arrays, states.to_dense()), [dense.pauli(4, {3: "Z"})])
    assert result.route == "shelving"
    assert_allclose(result.outputs["compiled"], ideal, atol=0.03)
    pulser.backend.Backend.validate_sequence(result.programs()[0], mimic_qpu=True)


@pytest.mark.parametrize("form", ["vectors", "products"])
def test_circuits_match_qiskit(form):
    rng = np.random.default_rng(0)
    model = Perceptron.random(3, 2, 2, taus=[0.4, 1.3], angle_scale=1, seed=0)
    model = replace(model, couplings=model.couplings.at[0, 1, 1].set(0))
    states = (
        dense.random_states(rng, 2, 3)
        if form == "vectors"
        else ProductStates(dense.random_states(rng, 6, 1).reshape(2, 3, 2))
    )
    exact = dense.run_perceptron(model.arrays(), states if form == "vectors" else states.to_dense()).reshape(
        4, -1
    )
    for text, wanted in zip(rydberg.export(model, states, "qasm").programs(), exact, strict=True):
        found = Statevector(qasm3.loads(text).remove_final_measurements(inplace=False)).reverse_qargs().data
        assert_allclose(found * np.vdot(found, wanted), wanted, atol=1e-10)


def test_circuits_for_features_turn_back_into_predictions():
    X = np.random.default_rng(0).normal(size=(30, 2))
    classifier = QPClassifier(
        n_qubits=1,
        n_layers=1,
        taus=[0.5, 1],
        measure="probabilities",
        weight_decay=1,
        epochs=20,
        random_state=0,
    )
    export = classifier.fit(X, X[:, 0] > 0).export(X[:3], "qasm")
    results = StatevectorSampler(seed=0).run(list(map(qasm3.loads, export.programs())), shots=10000).result()
    counts = {name: each.data.c.get_counts() for name, each in zip(export.names, results, strict=True)}
    assert_allclose(
        classifier.measured_values(counts, export, tool="qiskit"), classifier.expectations(X[:3]), atol=0.04
    )


@pytest.mark.parametrize(
    ("model", "inputs", "options", "message"),
    [
        (
            Perceptron.random(3, n_layers=2).tie(couplings="layers"),
            STATES,
            {},
            'one layer, not 2.*"digital-analog" can run it',
        ),
        (
            Perceptron.random(3, n_layers=2, seed=0),
            STATES,
            {"target": "pulser"},
            'stand still.*"qasm" can run it.*train --device',
        ),
        (ONE_LAYER, np.eye(8), {}, "only bits"),
        (ONE_LAYER, STATES, {"device": "analog"}, "needs local detuning"),
        (ONE_LAYER, STATES, {"device": "aquila", "target": "pulser"}, 'takes the target "braket"'),
        (NativePerceptron.random(3), BITS, {"target": "qasm"}, "no circuit"),
        (NativePerceptron.random(3), BITS, {"device": "analog"}, "trained for Aquila"),
    ],
)
def test_refusals_give_the_reason_and_a_way_out(model, inputs, options, message):
    with pytest.raises(DeviceError, match=message):
        rydberg.export(model, inputs, **options)


def test_the_default_duration_fits_a_short_device_and_a_given_one_must():
    settings = {"device": replace(rydberg.AQUILA, max_duration=0.8), "noise": False, "epochs": 1}
    X, y = [[0], [1]], [0, 1]
    schedule = QPClassifier(**settings).fit(X, y).model_.schedule(np.ones(1))
    assert 0.6 < schedule.times[-1] <= 0.8 + 1e-9
    with pytest.raises(rydberg.DeviceError, match=r"\(tau\) is 1 us"):
        QPClassifier(taus=[1], **settings).fit(X, y)


def test_training_for_a_device_exporting_and_reading_back(run):
    """Without noise and with two atoms, to be quick. `benchmarks/hardware.py` does it with Aquila's noise."""
    np.savez("xor.npz", X=np.tile(BITS[:4, 1:], (10, 1)), y=np.tile(["same", "<b>", "<b>", "same"], 10))
    device = {
        "like": "aquila",
        "noise": dict.fromkeys(vars(Noise()), 0) | {"shots": None, "false_negative": 0.1},
    }
    Path("lab.json").write_text(json.dumps(device))
    assert (
        json.loads(run("train xor.npz -o model --device lab.json --no-noise --epochs 80 --json")[1])[
            "accuracy"
        ]
        == 1
    )
    Path("lab.json").unlink()
    assert load("model").device_.noise.false_negative == 0.1
    status, out, _ = run("export model -o programs")
    assert status == 0
    assert "compiled" in out
    page = Path("programs/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page
    assert "data:image/png" in page
    assert "not an empty folder" in run("export model -o programs")[2]
    names = []
    for path in sorted(Path("programs").glob("*.json")):
        names.append(f"result-{path.name}")
        program = rydberg.braket_format.parse(path.read_text()).to_ir()
        Path(names[-1]).write_text(RydbergAtomSimulator().run(program, shots=300, steps=200).json())
    out = run("predict model --programs programs --measured", *names)[1]
    assert [row["prediction"] for row in csv.DictReader(out.splitlines())] == ["same", "<b>", "<b>", "same"]


@pytest.mark.slow
@pytest.mark.parametrize(("route", "device"), [("bits", "aquila"), ("shelving", "digital-analog")])
def test_models_trained_for_a_route_export_by_it(route, device, tmp_path):
    labels = BITS.sum(1) > 1
    QPClassifier("bits", device=device, route=route, random_state=0).fit(
        np.tile(BITS, (10, 1)), np.tile(labels, 10)
    ).save(tmp_path / "model")
    result = load(tmp_path / "model").export(BITS)
    assert result.route == route
    assert result.predictions["noisy"].tolist() == labels.tolist()


def test_pulsers_own_results_are_read():
    schedule = rydberg.Schedule.from_arrays(
        positions=[[0, 0]], times=[0, 0.5], rabi=2 * np.pi, c6=rydberg.ANALOG.c6
    )
    config = QutipConfig(observables=[pulser.backend.BitStrings(num_shots=20)])
    results = QutipBackendV2(rydberg.to_pulser(schedule, "analog"), config=config).run()
    assert io.read_shots(results)[0].bits.tolist() == [[1]] * 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"c6": 5.42e6}, "has `c6` 865723"),
        ({"max_rabi": 30}, "has `max_rabi`"),
        ({"max_rabi": 1.58e7}, "SI units"),
    ],
)
def test_a_changed_copy_of_a_pulser_device_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        rydberg.get_device(replace(rydberg.ANALOG, **change))


def test_the_native_route_refuses_settings_that_it_would_ignore():
    with pytest.raises(DeviceError, match="`n_layers`"):
        QPClassifier(device="aquila", n_layers=5).fit(BITS, BITS[:, 0])


@pytest.mark.slow
def test_later_rows_are_checked_and_another_device_is_tried():
    model = replace(ONE_LAYER, couplings=np.array([[[0.7, 0.5, 0.4]]]))
    states = STATES[np.array([0] * 8 + [4])]
    with pytest.raises(DeviceError, match="misses the ideal"):
        rydberg.export(model, states, device="weighted-analog", **QUICK)
    assert rydberg.export(model, states, "pulser", **QUICK).route == "shelving"


def test_the_modulated_column_is_pulsers_and_the_noisy_one_names_its_noise():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 3, 3)), couplings=[[[0.5, 0.4]]], detuning=[[0.3]], drive=[[0.9]], taus=[1]
    )
    result = rydberg.export(model, ProductStates.from_bits([[0, 1]] * 2), device="weighted-analog", **QUICK)
    (sequence,) = result.programs()
    config = QutipConfig(with_modulation=True, observables=[pulser.backend.Occupation(one_state="r")])
    wanted = 1 - 2 * np.real(QutipBackendV2(sequence, config=config).run().occupation[-1][-1])
    assert_allclose(result.outputs["modulated"].ravel(), [wanted] * 2, atol=2e-3)
    assert "as measured" not in result.summary()
    assert "The noise is the given one: false_negative 0.1" in result.summary()
    assert (
        "leaves out the scatter from a finite number of shots, the channels' bandwidths" in result.summary()
    )

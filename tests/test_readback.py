"""Results of exported programs find their own rows, however they are named and ordered."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pulser
import pytest
from braket.devices import LocalSimulator
from braket.ir.openqasm import Program
from numpy.testing import assert_allclose
from qiskit import qasm3, transpile

from qperceptron import QPClassifier, load, rydberg
from qperceptron.io import read_shots

NATIVE = Path(__file__).parent / "samples" / "version2-native.model"
BITS = np.array([[0, 0], [1, 1], [0, 0], [0, 1], [1, 0], [1, 1]] * 2)
LABELS = np.where(BITS[:, 0] == 1, "high", "low")


@pytest.fixture(scope="module")
def circuits(tmp_path_factory):
    """A folder with a model, its rows, their export, and each program's result from Braket's simulator."""
    folder = tmp_path_factory.mktemp("circuits")
    classifier = QPClassifier("bits", n_layers=1, n_outputs=2, taus=[0.6, 1], epochs=60, random_state=0)
    classifier.fit(BITS, LABELS).save(folder / "model")
    np.savez(folder / "rows.npz", X=BITS, y=LABELS)
    export = classifier.export(BITS, "qasm")
    export.save(folder / "export")
    np.random.seed(0)  # noqa: NPY002
    simulator = LocalSimulator()
    results = {
        name: simulator.run(Program(source=text), shots=2000).result()
        for name, text in zip(export.names, export.texts, strict=True)
    }
    return folder, classifier, export, results


@pytest.fixture
def files(circuits, run):
    """The results as files named 1 to 8, against the programs' order."""
    folder, _, _, results = circuits
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    for number, result in enumerate(reversed(results.values()), 1):
        content = {
            "measurements": result.measurements.tolist(),
            "additionalMetadata": json.loads(result.additional_metadata.json()),
        }
        Path(f"{number}.json").write_text(json.dumps(content))
    return [f"{number}.json" for number in range(1, 9)]


def column(out, name):
    return [line[name] for line in csv.DictReader(out.splitlines())]


def test_equal_programs_are_written_once_and_the_manifest_names_each_rows(circuits):
    folder = circuits[0] / "export"
    manifest = (folder / "manifest.csv").read_text()
    assert len(list(folder.glob("*.qasm"))) == 4 * 2
    assert set(column(manifest, "program")) == {path.name for path in folder.glob("*.qasm")}
    assert [name[:11] for name in column(manifest, "program")[::2]][:4] == [
        f"row0{row}-time1" for row in (1, 2, 1, 4)
    ]


def test_renamed_and_shuffled_results_find_their_rows(files, run):
    status, out, _ = run("predict model --measured", *files)
    assert (status, column(out, "prediction")) == (0, LABELS.tolist())
    assert column(out, "source")[0] == "8.json; 7.json"


def test_missing_and_failed_results_leave_named_gaps(files, run):
    Path(files[0]).write_text('{"measurements": null}')
    status, out, err = run("predict model --measured", *files[:-1])
    wanted = [
        label if tuple(row) in ((1, 1), (0, 1)) else "" for row, label in zip(BITS, LABELS, strict=True)
    ]
    assert (status, column(out, "prediction")) == (0, wanted)
    assert "No result for row(s) 1, 3, 5, 7, 9, 11: run row01-time1-" in err
    assert "without a usable shot: 1.json" in err


def test_a_copy_counts_once_and_a_second_run_is_pooled(files, run):
    shutil.copy("8.json", "copy.json")
    again = json.loads(Path("8.json").read_text())
    Path("again.json").write_text(json.dumps(again | {"measurements": again["measurements"][:500]}))
    out = run("predict model --measured copy.json again.json", *files)[1]
    assert column(out, "shots")[:2] == ["4500", "4000"]


def test_evaluate_matches_labelled_rows_in_any_order(files, run):
    np.savez("turned.npz", X=BITS[::-1], y=LABELS[::-1])
    Path("export").rename("programs")
    assert "--programs DIR" in run("evaluate model rows.npz --measured", *files)[2]
    out = run("evaluate model rows.npz turned.npz --json --measured --programs programs", *files[1:])[1]
    report = json.loads(out)
    assert (report["accuracy"], report["rows"], report["shots"]) == (1, 20, 4000)
    assert report["missing_rows"] == [5, 11, 14, 20]


def test_a_foreign_result_is_refused_under_any_name(circuits, files, run):
    content, name = json.loads(Path("1.json").read_text()), Path(circuits[2].names[-1]).with_suffix(".json")
    action = content["additionalMetadata"]["action"]
    action["source"] = action["source"].replace("c[0] =", "rx(0.5) q[2];\nc[0] =")
    name.write_text(json.dumps(content))
    status, out, err = run("predict model --measured", name, *files[1:])
    assert (status, out) == (1, "")
    assert f"{name} is the result of a program that is not in the export" in err


def test_counts_are_matched_by_name_in_their_tools_bit_order(circuits):
    _, classifier, export, results = circuits
    counts = {name: results[name].measurement_counts for name in reversed(export.names)}
    assert_allclose(
        classifier.measured_values(counts, export, tool="braket"), classifier.expectations(BITS), atol=0.08
    )
    assert_allclose(
        classifier.measured_values(list(results.values()), export, tool="qiskit"),
        classifier.measured_values(counts, export, tool="braket"),
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("1.json", "is not named after one"),
        ("row1/7.json", "is not named after one"),
        ("row03-time1.json", "a program that is not in"),
        ("row01-time1-000000.json", "a program that is not in"),
        ("row01-time1.json", "3 sites"),
    ],
)
def test_results_that_cannot_be_matched_are_refused(circuits, name, message):
    _, classifier, export, _ = circuits
    with pytest.raises(ValueError, match=message):
        classifier.read_back({name: {"011": 5}}, export, tool="braket")


def test_python_never_trusts_position(circuits):
    _, classifier, export, results = circuits
    with pytest.raises(ValueError, match="never by position"):
        classifier.measured_values(list(results.values()))
    with pytest.raises(ValueError, match="is not named after one"):
        classifier.measured_values(
            [own.measurement_counts for own in results.values()], export, tool="braket"
        )
    with pytest.raises(ValueError, match=r"No result for row\(s\) 1, 3, 7, 9"):
        classifier.measured_values(list(results.values())[1:], export)
    assert classifier.read_back(list(results.values())[1:], export).rows.tolist() == [
        1,
        3,
        4,
        5,
        7,
        9,
        10,
        11,
    ]


def test_another_models_export_and_a_damaged_manifest_are_refused(files, run):
    assert "Another model made" in run(f"predict {NATIVE} --measured", *files)[2]
    lines = Path("export/manifest.csv").read_text().splitlines()
    Path("export/manifest.csv").write_text("\n".join(lines[:3] + lines[4:]))
    assert "manifest.csv is damaged" in run("predict model --measured", *files)[2]


def test_analog_results_are_matched_by_the_program_that_the_service_returns():
    regressor = load(NATIVE)
    X = np.random.default_rng(0).uniform(-0.5, 0.5, (3, regressor.n_features_in_))
    export = regressor.export(X, noise=rydberg.Noise())
    results = []
    for n_excited, text in enumerate(export.texts):
        # The service returns numbers where it was sent text.
        program = json.loads(rydberg.braket_format.parse(text).to_ir().json())
        sites = program["setup"]["ahs_register"]["sites"]
        sites[:] = np.array(sites, float).tolist()
        full = [1] * len(sites)
        shots = [{"pre_sequence": full, "post_sequence": [*full[1:], int(k >= n_excited)]} for k in range(4)]
        results.append({"measurements": shots, "additionalMetadata": {"action": program}})
    assert regressor.measured_values(results[::-1], export)[:, 0, -1].tolist() == [1, 0.5, 0]
    assert regressor.read_back(results, export, X=X[[2, 0]]).values[:, 0, -1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="No row of this data"):
        regressor.read_back(results, export, X=X + 0.01)


def test_circuits_need_no_edit_for_braket_or_qiskit(circuits):
    _, classifier, export, _ = circuits
    own = classifier.export(BITS[:2], "braket-qasm")
    assert not any(word in own.texts[0] for word in ("include", "gate", "cx", "ctrl"))
    results = [LocalSimulator().run(Program(source=text), shots=2000).result() for text in own.texts]
    assert_allclose(classifier.measured_values(results, own), classifier.expectations(BITS[:2]), atol=0.1)
    compiled = transpile(qasm3.loads(export.texts[0]), basis_gates=["rz", "sx", "cz"], optimization_level=0)
    assert compiled.count_ops()["cz"] == export.texts[0].count("cx q")


def test_pulser_results_under_the_name_of_a_program_with_other_atoms_are_refused():
    classifier = QPClassifier(
        device="digital-analog", noise=False, reservoir=True, measure="outputs", n_outputs=1, random_state=0
    )
    export = classifier.fit(BITS, LABELS).export([[1, 0], [0, 1]], noise=rydberg.Noise())
    results = [
        pulser.backend.Results.from_final_bitstrings(sequence.register.qubit_ids, 1000, {string: 5})
        for sequence, string in zip(export.programs(), ["01", "10"], strict=True)
    ]
    named = dict(zip(export.names, results, strict=True))
    assert classifier.measured_values(named, export).ravel().tolist() == [-1, 1]
    with pytest.raises(ValueError, match="atoms on other sites"):
        classifier.measured_values(dict(zip(export.names, results[::-1], strict=True)), export)
    with pytest.raises(ValueError, match="are for pulser"):
        classifier.measured_values(named, export, tool="qiskit")


def test_rows_of_a_table_are_found_again_by_a_saved_model(tmp_path):
    model = NATIVE.with_name("version2-features.model")
    X = np.random.default_rng(0).normal(size=(4, load(model).n_features_in_))
    export = load(model).export(X, "braket-qasm")
    export.save(tmp_path / "export")
    results = [LocalSimulator().run(Program(source=text), shots=4000).result() for text in export.texts]
    measured = load(model).read_back(results, tmp_path / "export", X=X[[3, 1]])
    assert_allclose(measured.values, load(model).expectations(X[[3, 1]]), atol=0.1)


def test_files_may_come_from_a_glob_by_name_or_from_the_exports_own_folder(circuits, files):
    _, classifier, export, _ = circuits
    wanted = classifier.measured_values(files, export)
    assert_allclose(classifier.measured_values(Path().glob("?.json"), export), wanted)
    assert_allclose(
        classifier.measured_values(dict(zip(export.names, files[::-1], strict=True)), export), wanted
    )

    native = load(NATIVE)
    export = native.export(np.ones((1, native.n_features_in_)))
    export.save("both")
    letters = "g" * len(export.manifest[0].sites.split())
    Path("both", f"result-{export.names[0]}").write_text(json.dumps({letters: 10}))
    Path("both", f"._result-{export.names[0]}").write_bytes(bytes(50))  # as macOS leaves on a USB drive
    assert_allclose(native.measured_values("both", "both"), 1)


def test_counts_of_one_bit_need_no_tool():
    assert read_shots({"0": 1, "1": 2})[0].bits.tolist() == [[0], [1], [1]]


def test_a_reservoir_refitted_on_other_rows_refuses_the_earlier_export():
    X, reservoir = np.array([[0.1], [0.9], [0.4], [0.7]]), QPClassifier(reservoir=True, random_state=0)
    export = reservoir.set_params(n_qubits=1, n_layers=1).fit(X, [0, 1, 0, 1]).export(X[:1], "qasm")
    results = {name: {"0" * len(export.manifest[0].sites.split()): 5} for name in export.names}
    assert reservoir.read_back(results, export, tool="qiskit").rows.tolist() == [0]
    with pytest.raises(ValueError, match="Another model made"):
        reservoir.fit(3 * X, [0, 1, 0, 1]).read_back(results, export, tool="qiskit")


def test_results_that_only_their_rows_number_vouches_for_are_named(circuits):
    _, classifier, export, results = circuits
    counts = {name: dict(result.measurement_counts) for name, result in results.items()}
    assert classifier.read_back(counts, export, tool="braket").notes == []
    counts["row01-time1"] = counts.pop(export.names[0])
    (note,) = classifier.read_back(counts, export, tool="braket").notes
    assert note.endswith("could be another export's: row01-time1.")

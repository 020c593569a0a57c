import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from atoms import PUBLIC_DATA
from qperceptron import load
from qperceptron.io import read_shots


def braket(shots, filling=None):
    measurements = [
        {
            "shotMetadata": {"shotStatus": "Success" if pre else "Failure"},
            "shotResult": {"preSequence": pre, "postSequence": post},
        }
        for pre, post in shots
    ]
    return {
        "measurements": measurements,
        "additionalMetadata": filling and {"action": {"setup": {"ahs_register": {"filling": filling}}}},
    }


@pytest.mark.parametrize("filling", [[1, 0, 1], None])
def test_a_lost_atom_is_rydberg_and_only_wrong_loading_is_dropped(filling):
    shots = [
        ([1, 0, 1], [0, 0, 1]),
        ([1, 0, 1], [1, 0, 0]),
        ([0, 0, 1], [0, 0, 1]),
        ([1, 1, 1], [1, 1, 1]),
        (None, None),
    ]
    (run,) = read_shots(braket(shots, filling))
    assert (run.bits.tolist(), run.dropped, run.failed) == ([[1, 0, 0], [0, 0, 1]], 2, 1)


def test_bloqade_copies_are_split_by_their_mapping():
    mapping = [
        {"cluster_index": [k % 2, 0], "global_location_index": k, "cluster_location_index": 1 - k // 2}
        for k in range(4)
    ]
    outputs = [{"shot_status": "Completed", "pre_sequence": [1, 0, 1, 1], "post_sequence": [0, 0, 1, 1]}]
    task = {
        "task_ir": {"lattice": {"filling": [1] * 4}},
        "metadata": {"gap": "4.5"},
        "task_result_ir": {"shot_outputs": outputs},
    }
    tasks = [
        task | {"parallel_decoder": {"mapping": mapping, "locations_per_cluster": 9}},
        {"task_result_ir": None},
    ]
    (run,) = read_shots(
        {"bloqade.any.Batch": {"tasks": [[k, {"bloqade.Task": each}] for k, each in enumerate(tasks)]}}
    )
    assert (run.bits.tolist(), run.dropped, run.parameters) == ([[0, 1]], 1, {"gap": 4.5})


def test_counts_follow_their_tools_order():
    assert read_shots({"counts": {"110": 2}}, tool="pulser")[0].bits.tolist() == [[1, 1, 0]] * 2
    assert read_shots({"1 10": 1}, tool="qiskit")[0].bits.tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("content", "tool", "message"),
    [
        ({"01": 3}, None, "Name the tool"),
        ({"01": 3, "1": 1}, "pulser", "2 zeros and ones"),
        ({"01": 0.5}, "pulser", "whole number"),
        ({"01": 10**15}, "pulser", "of memory"),
        ({"a": 1}, None, "neither"),
        ({"hamiltonian": 1}, None, "a program, not the result"),
        ([], None, "no finished run"),
        (braket([([1, 1], [1])]), None, "number of sites"),
        (braket([([1, 2], [1, 1])]), None, "other than 0 and 1"),
        ({"measurements": [{}]}, None, "'shotMetadata' is missing"),
    ],
)
def test_faulty_files_are_named(tmp_path, content, tool, message):
    (tmp_path / "shots.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        read_shots(tmp_path / "shots.json", tool=tool)


def test_an_unknown_status_is_not_taken_for_a_failure():
    content = braket([([1, 1], [0, 1])] * 2, [1, 1])
    content["measurements"][0]["shotMetadata"]["shotStatus"] = "success"
    with pytest.raises(ValueError, match="the status 'success'"):
        read_shots(content)


def test_damaged_files_give_shots_or_an_error(tmp_path):
    rng, text = np.random.default_rng(0), json.dumps(braket([([1, 1], [0, 1])] * 2, [1, 1]))
    pieces, outcomes = text.replace("[", " [ ").replace("]", " ] ").replace(",", " , ").split(), set()
    for _ in range(1000):
        changed = pieces.copy()
        changed[rng.integers(len(pieces))] = rng.choice(
            ["null", "[]", "{}", '"x"', "-1", "1e999", "[[1]]", ""]
        )
        (tmp_path / "shots.json").write_text(" ".join(changed))
        try:
            outcomes.add(read_shots(tmp_path / "shots.json")[0].bits.max(initial=1))
        except ValueError as error:
            outcomes.add(str(error).startswith(str(tmp_path)))
    assert outcomes == {True}


def test_training_on_named_files(run):
    for name, post in ("a", [0, 1, 0]), ("b", [1, 0, 1]):
        Path(f"{name}.json").write_text(json.dumps(braket([([1, 1, 1], post)] * 20 + [([1, 0, 1], post)])))
    status, _, err = run("train z2=a.json disordered=b.json -o model --epochs 30")
    assert (status, load("model").classes_.tolist()) == (0, ["disordered", "z2"])
    assert "a.json: 20 shots in 1 run(s); dropped 1" in err
    assert json.loads(run("evaluate model z2=a.json disordered=b.json --json")[1])["accuracy"] == 1
    assert "NAME=FILE" in run("train a.json -o model")[2]


@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="needs the public result files")
def test_real_files_agree_with_their_converted_arrays():
    for sample, arrays in [
        ("aquila_z2_sweep/sample_bloqade_batch.json", "aquila_z2_sweep/shots.npz"),
        ("aquila_two_atoms/sample_bloqade_batch.json", "aquila_two_atoms/shots.npz"),
        ("aquila_disordered_chain/sample_braket_result.json", "aquila_disordered_chain/shots_n8.npz"),
    ]:
        stored, run = dict(np.load(PUBLIC_DATA / arrays)), read_shots(PUBLIC_DATA / sample)[0]
        first, loaded = stored.get("task", 0) == 0, stored["loaded"].all(1)
        assert_array_equal(run.bits.sum(0), stored["rydberg"][first & loaded].sum(0))
        assert run.dropped == (first & ~loaded).sum()
    assert len(read_shots(PUBLIC_DATA / "format_pasqal_cloud/sample_counts.json", tool="pulser")) == 9
    assert read_shots(PUBLIC_DATA / "format_qiskit/sample_counts.json", tool="qiskit")[0].bits.shape == (
        8192,
        6,
    )

"""Devices, their limits, and schedules in the vendors' formats."""

import json
from dataclasses import replace
from decimal import Decimal

import jax
import numpy as np
import pulser
import pytest
from numpy.testing import assert_allclose

from qperceptron import rydberg
from qperceptron.rydberg import AQUILA, Device, DeviceError, NativePerceptron, Schedule

GOOD = {
    "positions": [[0, 0], [6, 0], [3, 6]],
    "times": [0, 0.1, 0.9, 1],
    "rabi": [0, 10, 10, 0],
    "detuning": [-10, -10, 10, 10],
    "local_detuning": [0, -20, -20, 0],
    "pattern": [1, 0.5, 0],
    "c6": AQUILA.c6,
}


@pytest.mark.parametrize("name", ["analog", "weighted-analog", "digital-analog"])
def test_stock_devices_have_pulsers_figures(name, tmp_path):
    ours = rydberg.get_device(name)
    (tmp_path / "device.json").write_text(ours.to_pulser().to_abstract_repr())
    theirs = rydberg.get_device(tmp_path / "device.json")
    assert theirs.to_pulser().to_abstract_repr() == getattr(pulser, ours.name).to_abstract_repr()
    assert replace(theirs, pulser=None).to_dict() | {"noise": 0} == pytest.approx(
        replace(ours, pulser=None).to_dict() | {"noise": 0}
    )


def test_device_files(tmp_path):
    AQUILA.save(path := tmp_path / "lab.json")
    assert rydberg.get_device(path) == AQUILA
    path.write_text(
        '\ufeff{"like": "aquila", "local_detuning": 125, "noise": {"jitter": 0}}', encoding="utf-8"
    )
    assert rydberg.get_device(path) == replace(
        AQUILA, name="lab", local_detuning=125, noise=replace(AQUILA.noise, jitter=0)
    )
    for text, message in [
        ('{"like": "aquila", "max_raby": 1}', "max_raby"),
        ('{"like": "aquila", "c6": "big"}', "`c6` must be a number"),
        ('{"c6": 1}', "max_rabi"),
        ("[1]", "one JSON object"),
        ('{"channels": 1}', "Pulser cannot read"),
        ("{", "not valid JSON"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=f"lab.json.*{message}"):
            rydberg.get_device(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions": [[0, 0], [3.9, 0], [3, 6]]}, "closest pair"),
        ({"positions": [[0, 0], [4.5, 0], [3, 6]]}, "locally detuned atom"),
        ({"positions": [[0, 0], [6, 1], [3, 6]]}, "two rows"),
        ({"positions": [[0, 0], [76, 0], [3, 6]]}, "width"),
        ({"positions": [[0, 0], [6.05, 0], [3, 6]]}, "no multiple of 0.1"),
        ({"times": [0, 0.1, 4, 4.1]}, "duration"),
        ({"times": [0, 0.1, 0.96, 1]}, "shortest step"),
        ({"times": [0, 0.1, 0.9005, 1]}, "a time"),
        ({"times": [0, 0.05, 0.9, 1], "rabi": [0, 15, 15, 0]}, "slope of the Rabi"),
        ({"rabi": [0, 24, 10, 0]}, "Rabi frequency is 24"),
        ({"rabi": [1, 10, 10, 0]}, "start and end at 0"),
        ({"rabi": [0, 10.0001, 10, 0]}, "no multiple of 0.0004"),
        ({"rabi": np.outer([0, 1, 1, 0], [1, 2, 3])}, "one `rabi`"),
        ({"detuning": [0, 0, 126, 126]}, "detuning is 126"),
        ({"local_detuning": [0, 20, 20, 0]}, "local detuning is 20"),
        ({"pattern": [1.1, 0, 0]}, "pattern is 1.1"),
        ({"phase": 1.0}, "phase must start"),
        ({"c6": 1e6}, "C6"),
    ],
)
def test_each_of_aquilas_limits_is_named(change, message):
    rydberg.check(Schedule.from_arrays(**GOOD), "aquila", shots=1000)
    with pytest.raises(DeviceError, match=message) as caught:
        rydberg.to_braket(Schedule.from_arrays(**GOOD | change))
    assert len(caught.value.reasons) <= 2


def test_missing_features_are_named_and_values_land_on_the_grid():
    with pytest.raises(DeviceError, match="no local detuning"):
        rydberg.check(Schedule.from_arrays(**GOOD), "analog")
    with pytest.raises(DeviceError, match="1001 shots"):
        rydberg.check(Schedule.from_arrays(**GOOD), "aquila", shots=1001)
    schedule = rydberg.snap(
        Schedule.from_arrays(**GOOD | {"detuning": 0.123456789, "phase": [0, 1, 2, 2]}), "aquila"
    )
    program = rydberg.to_braket(schedule)
    values = json.loads(program.to_ir().json())["hamiltonian"]["drivingFields"][0]["detuning"]["time_series"][
        "values"
    ]
    assert {Decimal(str(value)) for value in values} == {Decimal("123456.8")}
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-6), rydberg.from_braket(program), schedule)


@pytest.mark.parametrize(
    "device",
    [*rydberg.DEVICES.values(), replace(AQUILA, local_detuning=125), replace(AQUILA, local_detuning=0)],
)
def test_native_models_keep_the_limits_whatever_their_parameters(device):
    rng = np.random.default_rng(0)
    for n_inputs in 2, 12:
        model = NativePerceptron.random(n_inputs, 2, device=device, seed=0)
        for scale in 1, 50:
            wild = jax.tree.map(lambda array, scale=scale: rng.normal(0, scale, array.shape), model)
            rydberg.check(wild.schedule(rng.integers(2, size=n_inputs)), device)


def test_a_device_without_limits_is_refused():
    with pytest.raises(ValueError, match="stated limits"):
        Device.from_pulser(pulser.MockDevice)

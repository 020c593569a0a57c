"""The same rows in every container and encoding."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from qperceptron.io import read_data

X = np.array([[0.5, -1.25], [2.5, 3.0], [1.5, 0.75], [4.0, 8.5]])
Y = ["été", "Größe 5 µm", "été", "NA"]
FRAME = pd.DataFrame(X, columns=["u", "v"]).assign(label=Y)
TEXT = FRAME.to_csv(index=False)


def write_hdf5(name):
    with h5py.File(name, "w") as file:
        file["train/x"], file["train/labels"] = X, Y


def write_zip(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("table.csv", TEXT)


def write_workbook(name):
    with pd.ExcelWriter(name) as writer:
        pd.DataFrame({"Read me": ["Monday"]}).to_excel(writer, sheet_name="notes", index=False)
        FRAME.to_excel(writer, sheet_name="rows", index=False, startrow=1, startcol=1)


R_TABLE = '"u" "v" "label"\n' + "".join(
    f'"{k}" {u} {v} "{y}"\n' for k, (u, v, y) in enumerate(FRAME.values, 1)
)
WRITERS = {
    "windows.csv": lambda name: Path(name).write_bytes(TEXT.encode("cp1252")),
    "unicode.txt": lambda name: Path(name).write_bytes(TEXT.replace(",", "\t").encode("utf-16")),
    "r.txt": lambda name: Path(name).write_bytes(R_TABLE.encode()),
    "a.csv.gz": lambda name: FRAME.to_csv(name, index=False),
    "a.csv.bz2": lambda name: FRAME.to_csv(name, index=False),
    "a.csv.xz": lambda name: FRAME.to_csv(name, index=False),
    "a.zip": write_zip,
    "a.xlsx": write_workbook,
    "a.parquet": FRAME.to_parquet,
    "a.feather": FRAME.to_feather,
    "a.h5": write_hdf5,
    "characters.mat": lambda name: savemat(name, {"X": X, "Y": Y}),
    "cells.mat": lambda name: savemat(name, {"X": X, "Y": np.array(Y, object)}),
    "small.npz": lambda name: np.savez(name, x=X, Y=Y),
    "keras.npz": lambda name: np.savez(name, x_train=X, y_train=Y, x_test=X[:1], y_test=Y[:1]),
    "records.npy": lambda name: np.save(name, np.rec.fromarrays([*X.T, Y], names="u,v,label")),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_rows(name):
    WRITERS[name](name)
    data = read_data(name).main
    assert (data.X.tolist(), data.y.tolist()) == (X.tolist(), Y)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith((".csv", ".txt"))])
def test_a_cut_container_is_named(name):
    WRITERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[:-30])
    with pytest.raises(ValueError, match=name):
        read_data(name)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert read_data("-").main.y.tolist() == Y


def test_a_single_array_is_a_table_or_takes_its_label_from_a_name():
    np.save("table.npy", np.c_[X, [0, 1, 0, 1]])
    assert read_data("table.npy").y.tolist() == [0, 1, 0, 1]
    np.save("J=1.npy", X)
    data = read_data("J=0.5=J=1.npy", {"other": "J=1.npy"})
    assert (data.X.tolist(), data.y.tolist()) == (2 * X.tolist(), 4 * ["J=0.5"] + 4 * ["other"])


def test_long_lines():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(3, 2 * 4096)).view(complex)
    pd.DataFrame(states).assign(label=[*"aba"]).to_csv("states.csv", index=False)
    assert_allclose(read_data("states.csv").main.X, states)
    table = rng.normal(size=(3, 5500))
    np.savetxt("wide.txt", np.c_[table, [0, 1, 0]])
    assert_allclose(read_data("wide.txt").main.X, table)


def test_bit_strings_as_kets_in_registers_and_past_the_range_of_floats():
    for cells, width in (["|001>", "|110⟩"], 3), (["00 1", "11 0"], 3), (["1" * 400, "10" * 200], 400):
        Path("a.csv").write_bytes(f"state,label\n{cells[0]},a\n{cells[1]},b\n".encode())
        assert read_data("a.csv").X.shape == (2, width)


def test_a_missing_reader_names_its_extra(monkeypatch):
    FRAME.to_parquet("a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"\[tables\]"):
        read_data("a.parquet")


def test_a_file_that_unpacks_past_the_memory_is_refused(monkeypatch):
    Path("a.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**20))
    monkeypatch.setattr("qperceptron.limits._ALWAYS_FITS", 0)
    monkeypatch.setattr("qperceptron.limits.free_memory", lambda: 2**22)
    with pytest.raises(MemoryError, match=r"a\.csv\.gz"):
        read_data("a.csv.gz")

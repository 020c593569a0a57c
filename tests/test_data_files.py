from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qperceptron.cli.inputs import Request, read_training_data
from qperceptron.io import Layout, read_data

BITS = [[0, 0, 1], [1, 1, 0], [0, 1, 1]]
LABELS = ["slow ramp", "fast", "fast"]
CLEAN = "a,b,c,phase\n0,0,1,slow ramp\n1,1,0,fast\n0,1,1,fast\n"
BODY = CLEAN.split("\n", 1)[1]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("fast", '"fast"').rstrip(),
        CLEAN.replace("0", "FALSE").replace("1", "TRUE"),
        CLEAN.replace(",", ";").replace("0", "0,0").replace("1", "1,0"),
        "Shots of run 17\n\n" + CLEAN,
        "Run,17,,\n" + CLEAN,
        "Shots\n" + BODY,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN + "# the end\n",
        "0,1,2,label\n" + BODY,
        "0,1,2,phase\n" + BODY,
        "0,2,4,y\n" + BODY,
        ",a,b,c,phase\n0,0,0,1,slow ramp\n1,1,1,0,fast\n2,0,1,1,fast\n",
        "Label,a,b,c\nslow ramp,0,0,1\nfast,1,1,0\nfast,0,1,1\n",
        "bits,phase\n001,slow ramp\n110,fast\n011,fast\n",
        "'001,slow ramp\n'110,fast\n'011,fast\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    part = read(text).main
    assert (part.X.tolist(), part.y.tolist()) == (BITS, LABELS)


def test_what_numpy_and_pandas_write(read, tmp_path):
    states = np.array([[0.6, 0.8j], [(1 + 1j) / 2, -(0.5**0.5)]])
    assert_allclose(read(pd.DataFrame(states).assign(label=[3, 4]).to_csv()).main.X, states)
    assert read(pd.DataFrame(np.c_[BITS, [0, 1, 0]]).to_csv(index=False)).main.X.tolist() == BITS
    np.savetxt(tmp_path / "bits.txt", np.c_[BITS, [1, -1, 1]], header="a b c y")
    data = read_data(tmp_path / "bits.txt")
    assert (data.main.X.tolist(), data.main.y.tolist(), data.layout.columns) == (
        BITS,
        [1, -1, 1],
        ["a", "b", "c"],
    )
    assert_allclose(read("0.6,0+0.8i,a\n").main.X, states[:1])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1", "1.0", "-2"], [1, 1, -2]),
        (["01", "10", "1"], ["01", "10", "1"]),
        (["0.5", "2", "2"], [0.5, 2.0, 2.0]),
    ],
)
def test_labels_are_numbers_only_if_plainly_so(read, cells, labels):
    assert repr(read("".join(f"0,1,{cell}\n" for cell in cells)).main.y.tolist()) == repr(labels)


def test_columns_for_a_model(read):
    assert read("c,a,b\n1,0,0\n", like=Layout(3, ["a", "b", "c"])).main.X.tolist() == BITS[:1]
    assert read("001\n110\n", like=Layout(3)).main.y is None
    assert read("0,0,1\n", like=Layout(3)).main.y is None
    assert read("0,0,1,1\n", like=Layout(3)).main.y.tolist() == [1]
    assert read("0101,|0>\n").main.y.tolist() == ["|0>"]
    assert read("1,0,0,1\n", label="1").main.X.tolist() == BITS[:1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b,c\n", {}, "no rows below the header"),
        (BODY.replace("0,0,1", "0,o,1"), {}, "line 1, column 2: 'o' is not"),
        (BODY.replace("0,0,1,slow ramp", "0,0"), {}, "line 1 has 2 cells"),
        (CLEAN.replace("1,1,0", "1,inf,0"), {}, "line 3, column 'b': 'inf' is not a finite"),
        ("a,label\n0.5,\n1.5,\n", {}, "line 2, column 'label': the label is missing"),
        (CLEAN + "1,1,0,0,fast\n", {}, "line 5 has 5 cells"),
        (CLEAN.replace("b", "a"), {}, "2 columns have the name 'a'"),
        ("1,a\n110,b\n", {}, "line 1.*leading zeros"),
        ("0,1,2\n1,1,0\n", {}, "could be data or column numbers"),
        (CLEAN.replace("slow", '"slow'), {}, "line 2, column 'phase': .*a quote is not closed"),
        (CLEAN + "0,0,0,Fast\n", {}, "line 5.*'fast' and 'Fast' differ only in case"),
        ("0.96,(0.28),a\n1,0,b\n", {}, "line 1, column 2: .* is not a number"),
        ("shot,label\n01x1,a\n0101,a\n", {}, "line 2, column 'shot'"),
        ("01x1,a\n0101,a\n", {}, "line 1, column 1"),
        ("0,1,phase\n" + "1,1,a\n" * 20, {}, "could be data or column numbers"),
        ("0 2,1,0,a\n1,1,0,b\n", {}, "'0 2' is not"),
        ("001\n110\n", {}, "only one column"),
        (CLEAN, {"label": "kind"}, "no column 'kind'"),
        (CLEAN, {"like": Layout(2, ["a", "z"])}, "needs a column 'z'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, "not a text table"),
    ],
)
def test_faulty_tables_name_the_place(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_edited_tables_give_all_their_rows_or_an_error(read):
    rng, read_whole = np.random.default_rng(0), 0
    for _ in range(500):
        text = list(CLEAN + BODY)
        for position in rng.integers(len(text), size=2):
            text[position] = rng.choice(["", *',;\t\n"# 01x.-\0'])
        try:
            part = read("".join(text)).main
        except ValueError:
            continue
        assert len(part.X) == len(part.y) >= 4
        read_whole += 1
    assert read_whole > 20


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"shots": BITS, "phase": LABELS}, "`X` and `y`.*it holds shots, phase"),
        ({"y": LABELS}, "must hold `X`"),
        ({"X": BITS, "y": LABELS[:2]}, "each of 3 rows"),
        ({"X": BITS, "X_test": BITS}, "both"),
        ({"X": BITS, "y": np.array(LABELS, object)}, r"`y`.*astype\(str\)"),
        ({"X": np.zeros((0, 3))}, "no rows"),
    ],
)
def test_faulty_archives_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_data(tmp_path / "data.npz")


@pytest.mark.parametrize(
    ("text", "like", "n_rows", "gaps"),
    [
        (CLEAN.replace("1,1,0", "1,,0"), None, 3, [[1, 1]]),
        (CLEAN.replace("1,1,0", "1,nan,0"), None, 3, [[1, 1]]),
        (",2.5,a\n0.5,1.5,b\n1.5,1.5,a\n", None, 3, [[0, 0]]),
        ("u,v\n0.0,0.1\n#N/A,0.2\n1.0,0.1\n", Layout(2, ["u", "v"]), 3, [[1, 0]]),
        ("NA,\n1.5,2.5\n3.5,0.5\n", Layout(2), 3, [[0, 0], [0, 1]]),
        ("?,NA\n1.5,2.5\n3.5,0.5\n", Layout(2), 3, [[0, 0], [0, 1]]),
        ("1.5,,0\n2.5,,1\n", Layout(2), 2, [[0, 1], [1, 1]]),
    ],
)
def test_gaps_keep_their_rows_and_columns(read, text, like, n_rows, gaps):
    X = read(text, like=like).X
    assert (len(X), np.argwhere(np.isnan(X)).tolist()) == (n_rows, gaps)


@pytest.mark.parametrize(
    ("text", "n_rows", "note"),
    [
        (CLEAN + CLEAN, 6, "repeat of the header: line 5"),
        ("Run,17,,\n" + CLEAN, 3, "a title or a repeat of the header: line 1"),
        (CLEAN + "0,0,0,\n", 3, "1 row(s) that have no label; the first is line 5"),
    ],
)
def test_a_line_that_is_left_out_is_reported(read, text, n_rows, note):
    data = read(text)
    assert len(data) == n_rows
    assert note in data.notes[0]


NUMBERS = "width,count,kind\n1.5,10,a\n0.25,11,b\n-2,100,a\n"


@pytest.mark.parametrize(
    "text",
    [
        NUMBERS,
        NUMBERS.split("\n", 1)[1],
        NUMBERS.replace(",", ";").replace(".", ","),
        NUMBERS.replace(",", "\t").replace(".", ","),
        NUMBERS.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
        NUMBERS.replace("width,count", "x,y"),
        NUMBERS.replace("width", "class"),
        "Id,width,count,kind\n1,1.5,10,a\n2,0.25,11,b\n3,-2,100,a\n",
    ],
)
def test_tables_of_numbers(read, text):
    part = read(text).main
    assert (part.X.tolist(), part.y.tolist()) == ([[1.5, 10], [0.25, 11], [-2, 100]], list("aba"))


def test_a_model_of_numbers_never_takes_them_for_bit_strings(read):
    part = read("10,11\n", like=Layout(2, bit_strings=[])).main
    assert (part.X.tolist(), part.y) == ([[10, 11]], None)
    assert read("1.5,011,a\n2,110,b\n").main.X.tolist() == [[1.5, 0, 1, 1], [2, 1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NUMBERS.replace("100", '"1,000"'), "line 4, column 'count': 1,000 could be"),
        ("a;b;kind\n1,5;1.200;x\n2;3;y\n", "line 2, column 'b': 1.200 could be"),
        ("a,class,b\n0.5,1,0\n2.5,2,1\n", "'class' or in the last"),
        ("1,2,3,a\n" + "4,1,2,b\n" * 20, "could be data or column numbers"),
        ("400,410,420,variety\n" + "0.4,0.1,0.2,b\n" * 20, "could be data or column numbers"),
        ("0101,a\n0121,b\n1100,a\n", "line 2, column 1: '0121' is not a bit string"),
    ],
)
def test_ambiguous_numbers_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


ROWS = "".join(f"{k / 2 + 0.25},{k % 3}.5,{'ab'[k // 6]}\n" for k in range(12))
COUNTED = "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.splitlines(), 1))


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name},u,v,kind\n{COUNTED}" for name in ("#", "Unnamed: 0", "sample_id", "trial")),
        COUNTED,
        "u,v,kind\n# cm, kg, none\n" + ROWS,
        ROWS.replace(",", " ").replace(".", ","),
    ],
)
def test_counters_and_comments_are_not_features(read, text):
    assert read(text).main.X.tolist() == read(ROWS).main.X.tolist()


@pytest.mark.parametrize(
    ("text", "like", "message"),
    [
        ("u,v\n0.0,0.1\n#REF!,0.2\n1.0,0.1\n", Layout(2, ["u", "v"]), "line 3, column 'u': '#REF!'"),
        ("#DIV/0!,1.5,a\n" + ROWS, None, "line 1, column 1"),
        ("target,mass,length\nEUR,kg,cm\n1.5,2.5,3.5\n", None, "line 2, column 'mass': 'kg' is not a number"),
        ("41,0.0,0.1\n", Layout(2, ["u", "v"], bit_strings=[], skipped=[0]), "Add a header"),
        ("2020,2019,region\n" + ROWS, None, "could be data or column numbers"),
        (
            "x,price\n0.5,x\n" + "".join(f"0.5,{k}\n" for k in range(30)),
            None,
            "line 2, column 'price': '.' is not",
        ),
        ("a;kind\n1,422;x\n850;y\n", None, "1,422 could be"),
        ("age,class,fare\n20.5,1,7.25\n31,2,9.5\n", None, "'class' or in the last"),
    ],
)
def test_no_row_or_column_is_lost_silently(read, text, like, message):
    with pytest.raises(ValueError, match=message):
        read(text, like=like)


@pytest.mark.parametrize(
    "text", ["0,1.5,2.5\n1,0.5,0.5\n2,3.5,1\n", "n,a,b\n1,1.5,2.5\n2,0.5,0.5\n3,3.5,1\n"]
)
def test_row_numbers_are_not_taken_for_data_where_labels_are_optional(read, text):
    with pytest.raises(ValueError, match="seems to count the rows"):
        read(text, like=Layout(2), needs_labels=False)
    assert read(text, like=Layout(2)).main.y.tolist() == [2.5, 0.5, 1]


def test_files_that_are_joined_keep_their_columns_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"bare": "1.5,7.5,0\n", "uv": "u,v,label\n1.5,7.5,1\n", "vu": "v,u,label\n7.5,1.5,0\n"}
    texts |= {"other": "p,q,phase\n1.5,7.5,0\n", "plain": "1.5,7.5\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    for arguments in (
        ["bare", "uv", "vu"],
        ["A=uv", "B=vu", "B=uv"],
        ["bare", "uv", "other"],
        ["A=plain", "B=uv", "B=vu"],
    ):
        assert read_training_data(Request(arguments, test_fraction=0)).train.X.tolist() == [[1.5, 7.5]] * 3


def test_new_rows_are_read_like_the_training_data(read):
    like = read("x;y\n0,5;1,25\n1,5;3,5\n").layout
    assert read("3,1\n4,0\n", like=read("x y\n0.5 1\n").layout, needs_labels=False).main.X.tolist() == [
        [3],
        [4],
    ]
    for text in "x\n0,9\n1,9\n", "0,9\n19E-1\n":
        assert read(text, like=like, needs_labels=False).main.X.tolist() == [[0.9], [1.9]]
    like = read("400,410,label\n" + ROWS).layout
    assert read("410,400\n1.5,2.5\n", like=like).main.X.tolist() == [[2.5, 1.5]]
    assert read("400,410,label\n1.5,2.5,\n", like=like, needs_labels=False).main.X.tolist() == [[1.5, 2.5]]
    assert read("7,1.5,2.5,a\n", like=read("id,u,v,kind\n" + COUNTED).layout).main.X.tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize(
    ("text", "columns", "n_rows"),
    [
        ("y,x\n0.5,1.5\n2.5,3.5\n", ["x"], 2),
        ("Vg,Id,label\n0.5,1.5,a\n2.5,3.5,b\n", ["Vg", "Id"], 2),
        ("class,a,b\n1,0.5,1.5\n2,2.5,3.5\n", ["a", "b"], 2),
        ("counts,label\n17,a\n40,b\n", ["counts"], 2),
        ("a,label\n1.234,u\n12,v\n", ["a"], 2),
        ("0.1,0.2,target\n" + ROWS, None, 13),
    ],
)
def test_ordinary_tables_keep_their_columns_and_rows(read, text, columns, n_rows):
    data = read(text)
    assert (data.layout.columns, len(data.main.X)) == (columns, n_rows)

"""Many samples: folders, stacked arrays and tables."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest
from PIL import Image

import onnx_inspect as oi
from onnx_inspect.cli import main
from oracle import parse, run_onnxruntime
from terminal import opened

ROOT = "g (float[n,2] x) => (float[n,2] y) { [root] y = Sqrt(x) }"
SAME = "g (float[n,2] x) => (float[n,2] y) { y = Identity(x) }"
PIXELS = "g (float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Identity(x) }"
PEOPLE = """g (string[n,1] city, float[n,1] Age__years_, int64[n,1] id)
=> (string[n,1] c, float[n,1] a, int64[n,1] i)
{ c = Identity(city) a = Identity(Age__years_) i = Identity(id) }"""
FLAGGED = """g (float[n,2] x, bool flag) => (float[n,2] y)
{ r = Sqrt(x) y = Where(flag, x, r) }"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outputs(text, data, inputs=None):
    assert oi.save_outputs(oi.open(parse(text), inputs, data=data), "out.npz").finished
    return {name: array.tolist() for name, array in np.load("out.npz").items()}


def table(text, encoding="utf-8"):
    with open("t.csv", "w", encoding=encoding, newline="") as file:  # noqa: PTH123
        file.write(text)
    return "t.csv"


def test_a_folder_is_read_as_people_keep_it(tmp_path):
    for grey, name in enumerate(["1.png", "2.PNG", "10.png", "more/1.png"]):
        (path := tmp_path / "photos" / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (1, 1), (grey * 51,) * 3).save(path)
    for stray in ("._1.png", "Thumbs.db", "labels.json", "old.npz"):
        (tmp_path / "photos" / stray).write_text("stray")
    np.testing.assert_allclose(
        np.ravel(outputs(PIXELS, "photos")["y"])[::3], [0, 0.2, 0.4, 0.6], 1e-6
    )
    session = oi.open(parse(PIXELS), data="photos")
    [warning] = oi.diagnose(session).findings
    assert "passed over 1 file" in warning.message
    (tmp_path / "photos/2.PNG").write_text("damaged")
    with pytest.raises(oi.InspectError, match=r"cannot read photos.2\.PNG"):
        oi.diagnose(session)


def test_outputs_of_other_shapes_are_saved_apart_and_never_over_a_sample(tmp_path):
    (tmp_path / "d").mkdir()
    np.savez("d/a.npz", x=np.ones((1, 2), "f4"))
    np.save("d/b.npy", np.zeros((2, 2), "f4"))
    assert outputs(SAME, "d") == {"y[0]": [[1, 1]], "y[1]": [[0, 0], [0, 0]]}
    with pytest.raises(oi.InspectError, match="what this run reads"):
        oi.save_outputs(oi.open(parse(SAME), data="d"), "d/a.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("shape", [(3, 2, 2), (6, 2)])
@pytest.mark.parametrize("order", "CF")
def test_stacked_arrays(save, shape, order):
    x = np.arange(12, dtype="f4").reshape(shape, order=order)
    save("s.npz", x=x, flag=np.array(True))
    assert outputs(FLAGGED, "s.npz") == {"y": x.tolist()}


def test_stacked_arrays_agree_on_the_count():
    np.savez("s.npz", x=np.ones((3, 1, 2), "f4"), flag=[True, False])
    with pytest.raises(oi.InspectError, match="3 in 'x' and 2 in 'flag'"):
        oi.open(parse(FLAGGED), data="s.npz")


def test_samples_and_their_outputs_stream():
    np.savez_compressed("s.npz", x=np.ones((50, 50_000, 2), "f4"))  # 20 MB.
    session = oi.open(parse(ROOT), data="s.npz")
    tracemalloc.start()
    try:
        assert oi.save_outputs(session, "out.npz").samples.count == 50
        assert tracemalloc.get_traced_memory()[1] < 6e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n3,1234.25\n",
        "1.5,2\n3,1234.25",
        "\ufeffMeasurements;\r\n;\r\na;b\r\n1,5;2\r\n\r\n3;1.234,25\r\n;\r\n",
        "sep=;\n1,5;2\n3;1234,25\n",
        ",a,b\n0,1.5,2\n1,3,1234.25\n",
        'a,b,species\n1.5,2,iris\n3,"1,234.25",rose\n',
        "a\tb\n1.5\t2\n3\t1.23425E+03\n",
    ],
)
def test_a_table_as_one_matrix(text):
    assert outputs(SAME, table(text)) == {"y": [[1.5, 2], [3, 1234.25]]}


def test_a_guessed_encoding_serves_for_numbers_but_not_for_words():
    assert outputs(SAME, table("Größe;Höhe\n1,5;2\n", "cp1252")) == {"y": [[1.5, 2]]}
    with pytest.raises(oi.InspectError, match="save it as CSV UTF-8"):
        outputs(PEOPLE, table("id;Age (years);city\n2;4;Zürich, Süd\n", "cp1252"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_columns_go_by_name_and_strings_stay(encoding):
    text = "People\nid;target;Age (years);city\n9007199254740993;1;1,5;007\n2;0;4;Zürich, Süd\n"
    assert outputs(PEOPLE, table(text, encoding)) == {
        "c": [["007"], ["Zürich, Süd"]],
        "a": [[1.5], [4]],
        "i": [[9007199254740993], [2]],
    }


@pytest.mark.parametrize(
    ("model", "text", "said"),
    [
        (SAME, "a;b\n1.234;2\n", "line 2, column 'a': '1.234' may have decimals or thousands"),
        (SAME, "a;b\n1,5;2.5\n", "has a decimal comma, but '2.5' on line 2 a point"),
        (SAME, "a,b\n1,2\n3,oops\n", "line 3, column 'b': 'oops' is not a number"),
        (SAME, "a,b\n1,2\n3,4\n3,4,5\n", "line 4: the table has 2 columns, and this row has 3"),
        (SAME, "a,b,c\n1,2,3\n", "has 3 columns .* which takes 2"),
        (SAME, "0,1\n1,1\n", "may be a header or data"),
        (SAME, "a,b\n", "t.csv"),
        (SAME, "", "t.csv"),
        (PEOPLE, "city,age_years,id\nOslo,1,2\nTotal,1,2\n", "line 3.* a row of sums"),
        (PEOPLE, "town,age_years,id\nOslo,1,2\n", "no column for 'city', only 'town'"),
        (PEOPLE, "city,age_years,id\nOslo,1,2.5\n", "'2.5' is not a whole number"),
    ],
)
def test_what_is_wrong_with_a_table_is_named(model, text, said):
    with pytest.raises(oi.InspectError, match=said):
        outputs(model, table(text))


def test_a_fault_names_its_row_and_is_reduced_there(capsys):
    onnx.save(parse(ROOT), "m.onnx")
    run = ["m.onnx", "--data", table("a,b\n1,4\n\n9,-1\n-4,0\n")]
    assert main(["run", *run, "--json", "--save-outputs", "out.npz"]) == 1
    report = json.loads(capsys.readouterr().out)
    [fault] = report["findings"]
    assert fault["node"] == "root"
    assert fault["message"].endswith("in t.csv, row 2 (line 4) and 1 more sample")
    assert (report["samples"]["count"], report["samples"]["faulty"]) == (3, 2)
    [y] = run_onnxruntime(parse(ROOT), {"x": np.array([[1, 4], [9, -1], [-4, 0]], "f4")})
    np.testing.assert_array_equal(np.load("out.npz")["y"], y)
    oi.reduce(oi.open("m.onnx", data="t.csv"), "small")
    assert -1 in np.load("small/inputs.npz")["x"]


def test_the_data_stays_through_other_work():
    onnx.save(parse(FLAGGED), "m.onnx")
    session = oi.open("m.onnx", {"flag": True}, data=table("a,b\n1,4\n9,16\n"))
    report = oi.diagnose(session, sweep=True)
    assert [t.works for t in report.trials if t.changes == {"flag": False}] == [True]
    assert not oi.compare_models(session, "m.onnx").faults
    oi.set_inputs(session, {"flag": False})
    session.reload()
    oi.rename_value(session, "x", "features")
    with pytest.raises(oi.InspectError, match="give them again"):
        oi.diagnose(session)
    oi.set_inputs(session, {"flag": False}, data="t.csv")
    oi.rename_value(session, "r", "root")
    oi.save_outputs(session, "out.npz")
    assert np.load("out.npz")["y"].tolist() == [[1, 2], [3, 4]]
    oi.set_inputs(session, {"features": [[4, 4]]})
    assert oi.diagnose(session).samples is None


async def test_the_screen_reads_samples_and_opens_a_faulty_one():
    async with opened(parse(ROOT)) as terminal:
        await terminal.answer("i", "many samples", table("a,b\n1,4\n9,-1\n"))
        assert terminal.session.inputs["x"].tolist() == [[1, 4]]
        await terminal.answer("ctrl+p", "run all samples")
        assert "Faults in 1 of 2 samples" in terminal.text
        await terminal.click("t.csv, row 2")
        await terminal.press("enter")
        assert terminal.session.inputs["x"].tolist() == [[9, -1]]
        assert terminal.session.stop.reason == "fault"

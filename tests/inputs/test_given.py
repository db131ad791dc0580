"""Inputs that the user gives: every form, every conversion and every refusal."""

import base64
import io
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image

from onnx_inspect.cli import main
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs import parsing
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.request import ImageOptions, InputRequest
from onnx_inspect.model.revision import Revision
from onnx_inspect.session import open as open_model
from onnx_inspect.tensors.files import read_values, write_npz, write_test_data
from oracle import parse, run_onnxruntime

TWO = "float[n,2] x, int64[n] ids"
X, IDS = np.float32([[1, 2], [3, 4.5]]), np.int64([7, 8])


def model(inputs):
    return parse(f"g ({inputs}) => (float y) {{ y = Constant<value_float=1.0>() }}", 21)


def fed(inputs, file=None, **request):
    return make_feed(Revision.of(model(inputs)), InputRequest(file, **request))


def assert_exact(got, want):
    assert list(got) == list(want)
    for name, value in want.items():
        np.testing.assert_array_equal(got[name], value, strict=True)


def polygraphy_array(array):
    """As Polygraphy 0.53 writes one."""
    np.save(buffer := io.BytesIO(), array)
    return {"array": base64.b64encode(buffer.getvalue()).decode(), "polygraphy_class": "ndarray"}


def test_every_file_format_gives_the_same(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", ids=IDS, x=X)
    text = json.dumps({"x": X.tolist(), "ids": IDS.tolist()}, indent=1)
    (tmp_path / "plain.JSON").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    polygraphy = [{"x": polygraphy_array(X), "ids": polygraphy_array(IDS)}]
    (tmp_path / "polygraphy.json").write_text(json.dumps(polygraphy))
    for folder, tensors in {
        "numbered": [(X, ""), (IDS, "")],
        "named": [(IDS, "ids"), (X, "x")],
    }.items():
        (tmp_path / folder).mkdir()
        for i, tensor in enumerate(tensors):
            onnx.save_tensor(
                onnx.numpy_helper.from_array(*tensor), tmp_path / folder / f"input_{i}.pb"
            )
    for path in tmp_path.iterdir():
        feed = fed(TWO, path)
        assert_exact(feed.values, {"x": X, "ids": IDS})
        assert (feed.findings, feed.generated, feed.dims) == ((), (), {"n": 2})


def test_a_folder_is_numbered_past_nine(tmp_path):
    for i in range(12):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.array(i)), tmp_path / f"input_{i}.pb")
    feed = fed(", ".join(f"int64 v{i}" for i in range(12)), tmp_path)
    assert [int(value) for value in feed.values.values()] == list(range(12))


def test_polygraphy_results_and_further_sets(tmp_path):
    path = tmp_path / "a.json"
    lazy = {"values": polygraphy_array(X), "polygraphy_class": "LazyArray"}
    result = {"outputs": {"y": lazy}, "runtime": 0.1, "polygraphy_class": "IterationResult"}
    path.write_text(json.dumps({"lst": [["ort", [result]]], "polygraphy_class": "RunResults"}))
    assert_exact(read_values(path, (), "output"), {"y": X})
    path.write_text(json.dumps([{"x": polygraphy_array(X)}, {"x": polygraphy_array(-X)}]))
    feed = fed("float[2,2] x", path)
    assert_exact(feed.values, {"x": X})
    assert "only the first" in feed.findings[0].message


def test_an_unnamed_array_feeds_only_a_model_with_one_input(tmp_path):
    np.savez(tmp_path / "a.npz", X)
    assert_exact(fed("float[n,2] x", tmp_path / "a.npz").values, {"x": X})
    with pytest.raises(InspectError, match=r"does not name its arrays.*ids: int64\[n\]"):
        fed(TWO, tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("given", "warns"),
    [
        (X.astype(np.float64), True),
        (X.astype(">f8"), True),
        (np.asfortranarray(X), False),
        (X.tolist(), False),
    ],
)
def test_a_warning_where_onnxruntime_refuses_the_dtype(given, warns):
    feed = fed("float[2,2] x", values={"x": given})
    assert_exact(feed.values, {"x": X})
    assert feed.values["x"].flags.c_contiguous
    assert [(f.kind, f.severity) for f in feed.findings] == [("suspicious", "warning")] * warns
    identity = parse("g (float[2,2] x) => (float[2,2] y) { y = Identity(x) }")
    if warns:
        with pytest.raises(Exception, match="Unexpected input data type"):
            run_onnxruntime(identity, {"x": given})
    else:
        np.testing.assert_array_equal(run_onnxruntime(identity, {"x": given})[0], X)


def test_big_endian_values_are_kept():
    feed = fed("float[2,2] x", values={"x": X.astype(">f4")})
    assert_exact(feed.values, {"x": X})
    assert "big-endian" in feed.notes["x"]


@pytest.mark.parametrize(
    ("declared", "given"),
    [
        ("int32", np.int64([1, 2**31])),
        ("int64", np.uint64([1, 2**63])),
        ("uint64", np.int64([1, -1])),
        ("int64", [1, 1.5]),
        ("int64", [1, np.nan]),
        ("int64", [1, 2.0**63]),
        ("double", np.int64([1, 2**53 + 1])),
        ("float", np.int32([1, 2**24 + 1])),
        ("float16", np.float32([1, 1e5])),
        ("int4", [1, 8]),
        ("bool", [1, 2]),
    ],
)
def test_a_conversion_that_changes_a_value_is_refused(declared, given):
    with pytest.raises(InspectError, match=r"'x' holds .* at \[1\], which \w+ cannot hold"):
        fed(f"{declared}[2] x", values={"x": given})


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"values": {"x": [1, 2]}}, r"'x' has rank 1.*takes x: float32\[n,2\] and ids"),
        ({"values": {"x": [[1, 2, 3]]}}, "fixes axis 1 at 2"),
        ({"values": {"z": 1}}, "no input 'z'.*takes x"),
        ({"values": {"x": [[1, 2], [3]]}}, "rows of different lengths"),
        ({"values": {"ids": [1, None]}}, "holds None"),
        ({"values": {"ids": [1, "2"]}}, "holds '2'"),
        ({"values": {"ids": "[1 2]"}}, "neither a literal"),
        ({"values": {"ids": "absent.npy"}}, "absent.npy: No such file"),
        ({"values": {"x": X}, "dims": {"n": 3}}, "n is bound to 3, but the input 'x' has n = 2"),
        ({"values": {"x": X}, "shapes": {"x": (3, 2)}}, r"given with shape \[2,2\]"),
        ({"dims": {"m": 3}}, "no input has the dimension 'm'; the inputs have n"),
        ({"dims": {"n": -1}}, "not a whole number"),
        ({"shapes": {"x": (3,)}}, "has rank 1"),
        ({"shapes": {"z": (3,)}}, "no input 'z'"),
        ({"dims": {"n": 10**15}}, r"would take 16 PB.*the largest is 'x'"),
    ],
)
def test_refusals_name_the_cause(request_, message):
    with pytest.raises(InspectError, match=message):
        fed(TWO, **request_)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", b"", "not an .npz"),
        ("a.npy", b"\x93NUMPY\x01", "not a whole .npy"),
        ("a.pb", b"\xff\xff", "cannot read"),
        ("a.json", b'{"x": [1,', "line 1"),
        ("a.json", b'{"x": 1, "x": 2}', "gives 'x' twice"),
        ("a.json", b"[" * 100_000, "recursion"),
        ("a.csv", b"1,2", "not an .npz, .json"),
        ("a.png", b"no image", "not an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InspectError, match=message) as caught:
        fed("float[h,w] x", tmp_path / name)
    assert name in str(caught.value)


def test_inputs_that_disagree_run_with_a_warning():
    (warning,) = fed(TWO, values={"x": X, "ids": [1, 2, 3]}).findings
    assert (warning.kind, warning.severity, warning.causes) == ("shape", "warning", ("x", "ids"))


def test_later_changes_by_the_caller_do_not_reach_the_session():
    x, ids = X.copy(), IDS.tolist()
    session = open_model(model(TWO), {"x": x, "ids": ids})
    x[:], ids[0] = 0, 0
    assert_exact(session.inputs, {"x": X, "ids": IDS})
    session.request_inputs(session.request)
    assert_exact(session.inputs, {"x": X, "ids": IDS})


def test_typed_text_takes_the_declared_type():
    texts = {"a": "16000", "b": "true", "c": "1,2.5", "d": "007", "e": '["x", "y"]', "f": "-inf"}
    feed = fed("int32 a, bool[1] b, float[2] c, string[1] d, string[n] e, float f", values=texts)
    want = [
        np.array(16000, "i4"),
        np.array([True]),
        np.float32([1, 2.5]),
        np.array(["007"], object),
    ]
    want += [np.array(["x", "y"], object), np.array(-np.inf, "f4")]
    assert_exact(feed.values, dict(zip(texts, want, strict=True)))
    assert not feed.findings


def test_shapes_and_names_with_colons():
    for text in ("a:0:1x3x8", "a:0:1,3,8", "a:0:[1, 3, 8]"):
        assert parsing.parse_shapes([text]) == {"a:0": (1, 3, 8)}
    assert parsing.parse_shapes(["a:[]"]) == {"a": ()}
    assert parsing.parse_dims(["past + 1=4"]) == {"past + 1": 4}
    for parse_texts, text in [
        (parsing.parse_shapes, "a:1x-1"),
        (parsing.parse_dims, "n"),
        (parsing.parse_inputs, "=1"),
    ]:
        with pytest.raises(InspectError, match="not of the form"):
            parse_texts([text])


def test_what_is_written_reads_back_without_pickle(tmp_path):
    inputs = 'bfloat16[2] "/a/b:0", string[2] file, int4[2] allow_pickle,'
    inputs += "seq(float[n]) s, map(string, float) m, optional(float[1]) o"
    values = {
        "/a/b:0": np.array([1.5, -3e30], ml_dtypes.bfloat16),
        "file": np.array(["é", ""], object),
        "allow_pickle": np.array([-8, 7], ml_dtypes.int4),
        "s": [X[0], X[1, :1]],
        "m": {"a": 0.5, "bc": 2.0},
        "o": None,
    }
    write_npz(tmp_path / "a.npz", values)
    write_test_data(tmp_path / "set", values, model(inputs).graph.input)
    assert np.load(tmp_path / "a.npz")["/a/b:0"][0] == 1.5
    for name in ("a.npz", "set"):
        feed = fed(inputs, tmp_path / name)
        assert repr(dict(feed.values)) == repr(values)
        assert not feed.findings


def test_another_form_of_the_model_keeps_the_values_that_fit():
    request = InputRequest(values={"x": X, "ids": IDS}, dims={"n": 2})
    first = make_feed(Revision.of(model(TWO)), request)
    second = make_feed(Revision.of(model("float[n,2] x, float[n,3] state")), request, first)
    np.testing.assert_array_equal(second.values["x"], X)
    assert (second.generated, second.values["state"].shape) == (("state",), (2, 3))
    third = make_feed(Revision.of(model("float[1,2] x, int64[n] ids")), request, first)
    assert "given for 'x' does not fit" in third.findings[0].message


@pytest.fixture
def picture(tmp_path):
    pixels = np.arange(2 * 4 * 3, dtype=np.uint8).reshape(2, 4, 3) * 10
    Image.fromarray(pixels).save(tmp_path / "cat.png")
    return tmp_path / "cat.png", pixels


def test_an_image_follows_the_declared_layout(picture):
    path, pixels = picture
    assert_exact(fed("uint8[n,h,w,3] x", path).values, {"x": pixels[None]})
    planes = fed("float[2,3,h,w] x", path).values["x"]
    np.testing.assert_allclose(planes, [pixels.transpose(2, 0, 1) / 255] * 2, rtol=1e-6)
    assert fed("float[1,1,5,6] x", path).notes["x"].startswith("image cat.png, 2x4 resized to 5x6")
    assert fed("float[n,c,h,w] x", path, image=ImageOptions((6, 8))).values["x"].shape == (
        1,
        3,
        6,
        8,
    )


def test_a_16_bit_image_is_not_clipped(tmp_path):
    Image.fromarray(np.uint16([[0, 13107, 65535]])).save(tmp_path / "a.png")
    np.testing.assert_allclose(
        fed("float[h,w] x", tmp_path / "a.png").values["x"], [[0, 0.2, 1]], 1e-6
    )


def test_the_command_line(tmp_path, picture, capsys):
    path, pixels = picture
    text = "g (float[1,3,h,w] x, float k, float[a,b] u, float[c] v)"
    text += "=> (float[1,3,h,w] y, float[a,b] p, float[c] q)"
    onnx.save(parse(text + "{ y = Mul(x, k) p = Neg(u) q = Neg(v) }"), tmp_path / "m.onnx")
    run = ["run", str(tmp_path / "m.onnx")]
    options = (
        "--input k=2 --shape u:4x1 --dim c=9 --image-scale 1/10 --image-mean 1,2,3 --image-std 2"
    )
    files = ["--input", f"x={path}", "--save-outputs", str(tmp_path / "o.npz")]
    assert main([*run, *options.split(), "--image-channels", "bgr", *files]) == 0
    assert "BGR, scale 0.1, mean 1,2,3, std 2" in capsys.readouterr().out
    outputs = np.load(tmp_path / "o.npz")
    want = (pixels[..., ::-1] / 10 - [1, 2, 3]).transpose(2, 0, 1)
    np.testing.assert_allclose(outputs["y"][0], want, atol=1e-5)
    assert (outputs["p"].shape, outputs["q"].shape) == ((4, 1), (9,))
    np.savez(tmp_path / "pickled.npz", k=np.array([{}], object))
    assert main([*run, "--inputs", str(tmp_path / "pickled.npz")]) == 2
    error = capsys.readouterr().err
    assert "pickled.npz: 'k' holds pickled" in error
    assert "v: float32[c]" in error


def test_what_would_silently_feed_other_values_is_refused(tmp_path):
    np.savez(tmp_path / "empty.npz")
    Image.fromarray(np.full((2, 2), 0.4, np.float32)).save(tmp_path / "depth.tiff")
    with pytest.raises(InspectError, match=r"empty\.npz holds no values"):
        fed(TWO, tmp_path / "empty.npz")
    with pytest.raises(InspectError, match="its pixels are floats"):
        fed("float[2,2] x", tmp_path / "depth.tiff")
    with pytest.raises(InspectError, match="would round them"):
        fed("int64[2] x", values={"x": [2**53 + 1, 1.0]})

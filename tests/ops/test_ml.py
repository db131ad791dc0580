"""The ai.onnx.ml operators, on seeded random models against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_inspect import backend
from onnx_inspect.errors import InspectError
from oracle import assert_agrees, assert_same, run_onnxruntime, run_op, single_node

ML = {"domain": "ai.onnx.ml", "opset": 3}
NEWEST = ML | {"opset": 5}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ"]
X = np.float32([[1, -2, 0], [0, 0, 0], [np.nan, 3, 4]])
WORDS = np.array([["a", "c"], ["b", "a"]], object)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def samples(rng):
    """Small whole numbers, which often hit a split exactly, and some missing values."""
    return rng.choice(np.float32([0, 1, 2, 3, 0, 1, 2, 3, np.nan]), (30, 4))


def numbered_trees(rng, prefix, targets, lowest=-1):
    """Four full trees whose ids are not their positions. Leaves vote for some of `targets`."""
    nodes, votes = [], []
    for tree in range(4):
        branches = 2 ** rng.integers(0, 4) - 1
        for i in range(2 * branches + 1):
            mode = rng.choice(MODES) if i < branches else "LEAF"
            children = (4 * i + 2, 4 * i + 4) if i < branches else (0, 0)
            split = float(rng.integers(4))
            nodes.append((tree, 2 * i, rng.integers(4), mode, split, *children, rng.integers(2)))
            if i >= branches:
                chosen = rng.permutation(targets)[:2]
                votes += [(tree, 2 * i, t, rng.uniform(lowest, 1) / 4) for t in chosen]
    names = "treeids nodeids featureids modes values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(rng, aggregate):
    for targets, base in (1, None), (1, [0.5]), (2, [0.5, -1.0]), (5, None):
        trees = numbered_trees(rng, "target", targets)
        options = {"n_targets": targets, "aggregate_function": aggregate, "base_values": base}
        assert_agrees("TreeEnsembleRegressor", samples(rng), **trees, **options, **ML)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(rng, transform):
    trees = numbered_trees(rng, "class", 3, lowest=0)
    options = {"classlabels_strings": list("abc"), "post_transform": transform, "outputs": 2}
    assert_agrees("TreeEnsembleClassifier", samples(rng), **trees, **options, **ML)


@pytest.mark.parametrize(("transform", "lowest"), [("NONE", 0), ("NONE", -1), ("LOGISTIC", -1)])
@pytest.mark.parametrize("base", [None, [0.1]])
def test_binary_tree_classifier_with_one_score(rng, transform, lowest, base):
    trees = numbered_trees(rng, "class", 1, lowest)
    options = {"classlabels_int64s": [4, 7], "post_transform": transform, "base_values": base}
    assert_agrees("TreeEnsembleClassifier", samples(rng), outputs=2, **trees, **options, **ML)


@pytest.mark.parametrize("aggregate", range(4))
def test_tree_ensemble(rng, aggregate):
    """Three trees of one branch and two further branches, with two sets among them."""
    modes = np.uint8([0, 1, 6, 2, 3, 4, 6, 0, 1])
    assert_agrees(
        "TreeEnsemble",
        samples(rng),
        tree_roots=[0, 3, 6],
        nodes_modes=numpy_helper.from_array(modes),
        nodes_featureids=rng.integers(0, 4, 9).tolist(),
        nodes_splits=numpy_helper.from_array(rng.integers(0, 4, 9).astype(np.float32)),
        nodes_truenodeids=[1, 0, 2, 4, 4, 6, 7, 8, 10],
        nodes_falsenodeids=[2, 1, 3, 5, 5, 7, 8, 9, 11],
        nodes_trueleafs=[0, 1, 1] * 3,
        nodes_falseleafs=[0, 1, 1] * 3,
        nodes_missing_value_tracks_true=rng.integers(0, 2, 9).tolist(),
        membership_values=numpy_helper.from_array(np.float32([1, 3, np.nan, 0, np.nan])),
        leaf_targetids=rng.integers(0, 2, 12).tolist(),
        leaf_weights=numpy_helper.from_array(rng.normal(size=12).astype(np.float32)),
        n_targets=2,
        aggregate_function=aggregate,
        **NEWEST,
    )


STUMP = ML | {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [0.25, 0.5],
    "n_targets": 1,
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"post_transform": "LOGISTIC"}, [0.6224593, 0.5621765, 0.6224593]),
        ({"post_transform": "PROBIT"}, [0, -0.6744898, 0]),
        ({"nodes_modes": ["BRANCH_NEQ", "LEAF", "LEAF"]}, [0.25, 0.25, 0.5]),
        (
            {
                "nodes_values": None,
                "nodes_values_as_tensor": numpy_helper.from_array(np.array([-1e-60, 0, 0])),
            },
            [0.5, 0.5, 0.5],
        ),
    ],
)
def test_tree_values_from_the_spec(change, expected):
    ours = run_op("TreeEnsembleRegressor", X, **STUMP | change)
    assert_same(ours, [np.float32(expected).reshape(3, 1)])


def test_target_without_a_vote_keeps_its_base_value():
    [y] = run_op("TreeEnsembleRegressor", X[1], **STUMP | {"n_targets": 2, "base_values": [1.0, 2]})
    assert y.tolist() == [[1.25, 2]]


def test_many_samples_are_walked_in_batches(rng):
    x = rng.random((70_000, 1), np.float32)
    [y] = run_op("TreeEnsembleRegressor", x, **STUMP)
    np.testing.assert_array_equal(y, np.where(x <= 0.5, 0.25, 0.5))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(rng, transform):
    x = rng.normal(size=(9, 4)).astype(np.float32)
    model = ML | {
        "coefficients": rng.normal(size=12).tolist(),
        "intercepts": rng.normal(size=3).tolist(),
        "post_transform": transform,
    }
    assert_agrees("LinearRegressor", x, targets=3, **model)
    assert_agrees("LinearClassifier", x, classlabels_ints=[5, 3, 9], outputs=2, **model)
    assert_agrees("LinearClassifier", x[0], classlabels_strings=list("abc"), outputs=2, **model)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_binary_linear_classifier_with_one_row(transform):
    model = {"coefficients": [1.0, 1.0, 0.0], "intercepts": [0.3], "classlabels_ints": [4, 7]}
    assert_agrees("LinearClassifier", X[:2], post_transform=transform, outputs=2, **model, **ML)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(rng, kernel):
    def numbers(count):
        return rng.normal(size=count).tolist()

    x = rng.normal(size=(9, 3)).astype(np.float32)
    shared = ML | {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "tolerance": 1e-4}
    for counts in [2, 3], [2, 1, 3, 2]:
        classes, vectors = len(counts), sum(counts)
        duels = classes * (classes - 1) // 2
        model = shared | {
            "classlabels_ints": list(range(5, 5 + classes)),
            "vectors_per_class": counts,
            "support_vectors": numbers(3 * vectors),
            "coefficients": numbers((classes - 1) * vectors),
            "rho": numbers(duels),
            "outputs": 2,
        }
        assert_agrees("SVMClassifier", x, **model)
        assert_agrees("SVMClassifier", x, prob_a=numbers(duels), prob_b=numbers(duels), **model)
    model = shared | {"coefficients": numbers(3), "rho": [0.2]}
    assert_agrees("SVMRegressor", x, **model)
    assert_agrees("SVMRegressor", x, n_supports=3, support_vectors=numbers(9), **model)
    assert_agrees("SVMRegressor", x, n_supports=3, support_vectors=numbers(9), one_class=1, **model)
    linear = {"coefficients": numbers(9), "rho": [0.2], "classlabels_strings": list("abc")}
    assert_agrees("SVMClassifier", x, outputs=2, **linear, **shared)


PAIRS = {"cats_strings": ["a", "b"], "cats_int64s": [7, 0]}


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("ArrayFeatureExtractor", [X, [[2], [0]]], {}),
        ("ArrayFeatureExtractor", [WORDS[0], [1, 1, 0]], {}),
        ("Binarizer", [X[:2]], {"threshold": -1.0}),
        ("FeatureVectorizer", [X, X[:, :1]], {"inputdimensions": [2, 2]}),
        ("Imputer", [X], {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": np.nan}),
        ("Imputer", [[[0, 1]]], {"imputed_value_int64s": [7]}),
        *[("Normalizer", [X[:2]], {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("Normalizer", [[-4, -2]], {}),
        ("Scaler", [X], {"offset": [1.0, 2, 3], "scale": [0.1, 2, -1]}),
        ("Scaler", [[1, 2]], {"offset": [0.5], "scale": [3.0]}),
        ("CategoryMapper", [WORDS], PAIRS),
        ("CategoryMapper", [[0, 1, 7]], PAIRS),
        ("LabelEncoder", [WORDS], {"classes_strings": ["c", "a"], "opset": 1}),
        ("LabelEncoder", [[1, 2, 0]], {"classes_strings": ["c", "a"], "opset": 1}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["a"], "values_floats": [0.5]}),
        ("LabelEncoder", [5], {"keys_int64s": [5], "values_strings": ["x"]}),
        ("LabelEncoder", [X], {"keys_floats": [np.nan, 3], "values_int64s": [8, 9], "opset": 4}),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["b", "a"]}),
        ("OneHotEncoder", [X[:2] + 0.5], {"cats_int64s": [0, -1, 1], "zeros": 0}),
    ],
)
def test_preprocessing(op, inputs, options):
    assert_agrees(op, *inputs, **ML | options)


def test_zip_map():
    model, feed = single_node("ZipMap", [X[:2]], classlabels_strings=list("abc"), **ML)
    assert list(backend.prepare(model).run(feed)) == run_onnxruntime(model, feed)


@pytest.mark.parametrize(
    ("op", "entries", "options"),
    [
        ("DictVectorizer", {"c": 8.0, "a": 4.0, "?": 1.0}, {"string_vocabulary": list("acb")}),
        ("DictVectorizer", {3: 0.5}, {"int64_vocabulary": [1, 3]}),
        ("CastMap", {3: 1.5, 1: -2.5}, {}),
        ("CastMap", {3: 1.5, 1: -2.5}, {"cast_to": "TO_INT64"}),
        ("CastMap", {2: 1.5}, {"cast_to": "TO_STRING", "map_form": "SPARSE", "max_map": 4}),
    ],
)
def test_maps(op, entries, options):
    model, _ = single_node(op, [0], **options, **ML)
    key = TensorProto.STRING if "string_vocabulary" in options else TensorProto.INT64
    value = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key, value))
    feed = {"x0": entries}
    assert_same(backend.prepare(model).run(feed), run_onnxruntime(model, feed))


def broken_stump(message, **change):
    return message, "TreeEnsembleRegressor", [X], STUMP | change


@pytest.mark.parametrize(
    ("message", "op", "inputs", "options"),
    [
        broken_stump("read feature 3, but 'x0' [3,3] has only 3", nodes_featureids=[3, 0, 0]),
        broken_stump("names node 5, which tree 0 lacks", nodes_truenodeids=[5, 0, 0]),
        broken_stump("form a cycle", nodes_modes=["BRANCH_LEQ"] * 3),
        broken_stump("two nodes with the id 1", nodes_nodeids=[0, 1, 1]),
        broken_stump("has 3 values, but nodes_values has 1", nodes_values=[0.5]),
        broken_stump("target_ids holds 1 (valid: 0 to 0)", target_ids=[0, 1]),
        broken_stump("post_transform is 'TANH'", post_transform="TANH"),
        (
            "is [3,3], but the node is made for 2",
            "LinearRegressor",
            [X],
            {"coefficients": [1.0, 2]},
        ),
        ("made for 2 features", "Scaler", [X], {"offset": [1.0, 2], "scale": [1.0, 2]}),
        ("made for 1 feature", "ZipMap", [X], {"classlabels_int64s": [1]}),
        ("index -1 of 'x1' is outside", "ArrayFeatureExtractor", [X, [-1]], {}),
        ("'c' at [0,1] of 'x0'", "OneHotEncoder", [WORDS], {"cats_strings": ["a"], "zeros": 0}),
        ("keys are int64", "LabelEncoder", [X], {"keys_int64s": [1], "values_int64s": [1]}),
        ("exactly one of cats_int64s, cats_strings", "OneHotEncoder", [WORDS], PAIRS),
    ],
)
def test_fault(message, op, inputs, options):
    with pytest.raises(InspectError) as caught:
        run_op(op, *inputs, **ML | options)
    assert message in str(caught.value)

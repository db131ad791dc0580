"""The tree ensemble operators: their two encodings, read into a Forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnx_inspect.ops.call import InvalidNode
from onnx_inspect.ops.checks import one_of
from onnx_inspect.ops.kernels.ml.common import (
    TRANSFORMS,
    both_classes,
    either,
    ml_kernel,
    need_count,
    need_parallel,
    top_class,
    transform,
)
from onnx_inspect.ops.kernels.ml.forest import AGGREGATES, MEMBER, MODES, Forest, Votes, pair_keys
from onnx_inspect.tensors.values import Tensor

# The hit rates among the attributes only help a runtime to lay out its trees.
Attributes = Mapping[str, Any]
_MISSING = "nodes_missing_value_tracks_true"


@ml_kernel("TreeEnsemble", since=5)
def tree_ensemble(
    x: Tensor, *, aggregate_function: int, post_transform: int, **attributes: Any
) -> Tensor:
    one_of("aggregate_function", aggregate_function, *range(len(AGGREGATES)))
    one_of("post_transform", post_transform, *range(len(TRANSFORMS)))
    targets, weights = _columns(attributes, "leaf_", "targetids", "weights")
    count = _target_count(attributes.get("n_targets"), "leaf_targetids", targets)
    votes = Votes(np.arange(len(targets)), targets, weights)
    forest = _positional_forest(attributes, len(targets))
    scores = forest.scores(x, votes, count, AGGREGATES[aggregate_function])
    return transform(scores, TRANSFORMS[post_transform])


@ml_kernel("TreeEnsembleRegressor")
def tree_ensemble_regressor(
    x: Tensor, *, aggregate_function: str, post_transform: str, **attributes: Any
) -> Tensor:
    one_of("aggregate_function", aggregate_function, *AGGREGATES)
    forest, votes = _numbered_forest(attributes, "target_")
    count = _target_count(attributes.get("n_targets"), "target_ids", votes.targets)
    base = _column(attributes, "base_values")
    need_count("base_values", base, count, 0)
    scores = forest.scores(x, votes, count, aggregate_function)
    return transform(scores + base if base.size else scores, post_transform)


@ml_kernel("TreeEnsembleClassifier")
def tree_ensemble_classifier(
    x: Tensor, *, post_transform: str, **attributes: Any
) -> tuple[Tensor, Tensor]:
    forms = "classlabels_int64s", "classlabels_strings"
    labels = either(**{form: attributes.get(form) for form in forms})
    forest, votes = _numbered_forest(attributes, "class_")
    _need_below("class_ids", votes.targets, len(labels))
    base = _column(attributes, "base_values")
    need_count("base_values", base, len(labels), 0, *[1] * (len(labels) == 2))
    scores = forest.scores(x, votes, len(labels), "SUM")
    scores[:, : len(base)] += base
    ranking = scores
    if len(labels) == 2 and len(voted := np.unique(votes.targets)) == 1:
        # Converters give a binary model one score, that of the second class, usually as class 0.
        is_probability = post_transform != "LOGISTIC" and bool((votes.weights >= 0).all())
        ranking = both_classes(scores[:, voted], is_probability)
        if voted[0] == 0 and len(base) < 2:
            scores = ranking
    return top_class(labels, ranking), transform(scores, post_transform)


def _positional_forest(attributes: Attributes, leaves: int) -> Forest:
    """TreeEnsemble's encoding, in which branches and leaves are known by their positions."""
    features, modes, splits, *children = _columns(
        attributes,
        "nodes_",
        *("featureids", "modes", "splits"),
        *("truenodeids", "trueleafs", "falsenodeids", "falseleafs"),
    )
    roots = _column(attributes, "tree_roots")
    _need_below("tree_roots", roots, len(modes))
    _need_below("nodes_modes", modes, MEMBER + 1)
    _need_below("nodes_featureids", features, None)

    def links(name: str, ids: Tensor, is_leaf: Tensor) -> Tensor:
        _need_below(name, ids[is_leaf != 0], leaves)
        _need_below(name, ids[is_leaf == 0], len(modes))
        return np.where(is_leaf, ~ids, ids)

    return Forest(
        roots,
        features,
        modes,
        splits,
        _missing_is_true(attributes, len(modes)),
        links("nodes_truenodeids", *children[:2]),
        links("nodes_falsenodeids", *children[2:]),
        _members(_column(attributes, "membership_values"), np.flatnonzero(modes == MEMBER)),
    )


def _members(values: Tensor, branches: Tensor) -> Tensor:
    """`values` lists the set of each of these branches in turn, with a NaN after each."""
    ends = np.isnan(values)
    sets = ends.sum() + (not ends[-1]) if values.size else 0
    if sets != len(branches):
        raise InvalidNode(
            f"membership_values holds {sets} sets, but {len(branches)} nodes test membership"
        )
    return pair_keys(branches[ends.cumsum()[~ends]], values[~ends])


def _numbered_forest(attributes: Attributes, vote_prefix: str) -> tuple[Forest, Votes]:
    """The older encoding, in which a node is known by its tree's id and its own."""
    trees, ids, features, splits, if_true, if_false = _columns(
        attributes,
        "nodes_",
        *("treeids", "nodeids", "featureids", "values", "truenodeids", "falsenodeids"),
    )
    names = attributes.get("nodes_modes", ())
    need_count("nodes_modes", names, len(ids))
    codes = {mode: code for code, mode in enumerate(MODES)} | {"LEAF": -1}
    for name in set(names):
        one_of("nodes_modes", name, *codes)
    modes = np.array([codes[name] for name in names], np.int64)
    branches = modes >= 0
    _need_below("nodes_featureids", features[branches], None)
    keys = pair_keys(trees, ids)
    known, positions = np.unique(keys, return_index=True)
    if len(known) < len(keys):
        twin = np.setdiff1d(np.arange(len(keys)), positions)[0]
        raise InvalidNode(f"tree {trees[twin]} has two nodes with the id {ids[twin]}")
    link_to = np.where(branches, branches.cumsum() - 1, ~np.arange(len(keys)))

    def find(name: str, tree_ids: Tensor, node_ids: Tensor) -> Tensor:
        wanted = pair_keys(tree_ids, node_ids)
        found = known.searchsorted(wanted)
        if (absent := np.append(known, np.nan)[found] != wanted).any():
            at = np.argmax(absent)
            raise InvalidNode(f"{name} names node {node_ids[at]}, which tree {tree_ids[at]} lacks")
        return np.asarray(positions[found])

    forest = Forest(
        link_to[np.unique(trees, return_index=True)[1]],
        features[branches],
        modes[branches],
        splits[branches],
        _missing_is_true(attributes, len(keys))[branches],
        link_to[find("nodes_truenodeids", trees[branches], if_true[branches])],
        link_to[find("nodes_falsenodeids", trees[branches], if_false[branches])],
    )
    voters = _columns(attributes, vote_prefix, "treeids", "nodeids", "ids", "weights")
    return forest, Votes(find(f"{vote_prefix}nodeids", *voters[:2]), *voters[2:])


def _column(attributes: Attributes, name: str) -> Tensor:
    """A list of numbers at full width, from whichever form the node gives it in."""
    values = attributes.get(f"{name}_as_tensor", attributes.get(name, ()))
    is_real = name.endswith(("values", "weights", "splits"))
    return np.asarray(values, np.float64 if is_real else np.int64).ravel()


def _columns(attributes: Attributes, prefix: str, *names: str) -> list[Tensor]:
    columns = {prefix + name: _column(attributes, prefix + name) for name in names}
    need_parallel(columns)
    return list(columns.values())


def _missing_is_true(attributes: Attributes, nodes: int) -> Tensor:
    flags = _column(attributes, _MISSING)
    need_count(_MISSING, flags, nodes, 0)
    return flags.astype(bool) if flags.size else np.zeros(nodes, bool)


def _target_count(stated: int | None, name: str, targets: Tensor) -> int:
    count = int(targets.max(initial=0)) + 1 if stated is None else stated
    _need_below(name, targets, count)
    return count


def _need_below(name: str, values: Tensor, limit: int | None) -> None:
    outside = values[(values < 0) | (limit is not None and values >= limit)]
    if outside.size:
        valid = "0 and up" if limit is None else f"0 to {limit - 1}"
        raise InvalidNode(f"{name} holds {outside[0]} (valid: {valid})")

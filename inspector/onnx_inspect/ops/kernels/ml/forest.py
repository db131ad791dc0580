"""Decision trees as flat arrays, walked for all samples and trees at once."""

from dataclasses import dataclass, field

import numpy as np

from onnx_inspect.ops.call import Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import reserve
from onnx_inspect.ops.kernels.ml.common import feature_rows
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text

# Both in the order of TreeEnsemble's codes.
MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
MEMBER = len(MODES)

# For each mode, whether a value below, at or above the split takes the true branch.
_TAKES_TRUE = np.array(
    [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1], [0, 0, 0]], bool
)
_WALKS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Votes:
    """Parallel arrays: the leaf that casts each vote, the target that gets it, and its weight."""

    leaves: Tensor
    targets: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Forest:
    """Parallel arrays over the branches. A link is a branch's position or, for leaf n, ~n."""

    roots: Tensor
    features: Tensor
    modes: Tensor
    splits: Tensor
    missing_is_true: Tensor
    if_true: Tensor
    if_false: Tensor
    # The pair keys of each branch that tests membership with each member of its set.
    members: Tensor = field(default_factory=lambda: np.empty(0, complex))

    def scores(self, x: Tensor, votes: Votes, targets: int, aggregate: str) -> Tensor:
        """[samples, targets]. A target without a vote scores 0."""
        rows = feature_rows(x)
        if (last := self.features.max(initial=-1)) >= rows.shape[1]:
            raise KernelError(
                f"the trees read feature {last}, but {{0}} {shape_text(x.shape)} has only "
                f"{rows.shape[1]} on its last axis",
                Dim(0, x.ndim - 1),
            )
        reserve([len(rows), targets], np.float64, Dim(0, 0))
        order = np.argsort(votes.leaves, kind="stable")
        leaf_count = ~min(
            link.min(initial=-1) for link in (self.roots, self.if_true, self.if_false)
        )
        bounds = votes.leaves[order].searchsorted(np.arange(leaf_count + 2))
        combine = {"MIN": np.minimum, "MAX": np.maximum}.get(aggregate, np.add)
        scores = np.zeros(len(rows) * targets)
        batch = max(_WALKS_AT_ONCE // max(len(self.roots), 1), 1)
        for start in range(0, len(rows), batch):
            samples, leaves = self._walk(rows[start : start + batch])
            counts = bounds[leaves + 1] - bounds[leaves]
            skipped = np.repeat(bounds[leaves + 1] - counts.cumsum(), counts)
            cast = order[np.arange(len(skipped)) + skipped]
            cells = (start + samples.repeat(counts)) * targets + votes.targets[cast]
            if combine is not np.add:
                scores[cells] = votes.weights[cast]
            combine.at(scores, cells, votes.weights[cast])
        if aggregate == "AVERAGE":
            scores /= max(len(self.roots), 1)
        return scores.reshape(len(rows), targets)

    def _walk(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each pair of a sample and a tree, the sample and the leaf that it reaches."""
        samples = np.arange(len(rows)).repeat(len(self.roots))
        links = np.tile(self.roots, len(rows))
        walking = np.flatnonzero(links >= 0)
        depth, visited = 0, links.copy()
        while walking.size:
            at = links[walking]
            taken = self._takes_true(at, rows[samples[walking], self.features[at]])
            links[walking] = reached = np.where(taken, self.if_true[at], self.if_false[at])
            if (reached == visited[walking]).any():
                raise InvalidNode("the branches of a tree form a cycle")
            # A snapshot at each power of two finds any cycle within twice its length.
            depth += 1
            if depth.bit_count() == 1:
                visited = links.copy()
            walking = walking[reached >= 0]
        return samples, ~links

    def _takes_true(self, at: Tensor, values: Tensor) -> Tensor:
        splits, modes = self.splits[at], self.modes[at]
        taken = _TAKES_TRUE[modes, (values >= splits).astype(np.int8) + (values > splits)]
        if self.members.size:
            sets = modes == MEMBER
            taken[sets] = np.isin(pair_keys(at[sets], values[sets]), self.members)
        return np.where(np.isnan(values), self.missing_is_true[at], taken)


def pair_keys(first: Tensor, second: Tensor) -> Tensor:
    """Pairs of numbers as complex ones, which NumPy can sort and search."""
    keys = first.astype(complex)
    keys.imag = second
    return keys

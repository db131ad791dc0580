"""Whether a size that tracing froze explains why a saved array differs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from onnx_inspect.analysis.diagnose.advice import frozen_size_fix
from onnx_inspect.analysis.diagnose.backtrace.follow import copies
from onnx_inspect.analysis.diagnose.frozen.guesses import for_shape, for_values, holder_of
from onnx_inspect.analysis.diagnose.frozen.record import EXPORT_AGAIN, Record
from onnx_inspect.analysis.diagnose.frozen.unread import cutoffs
from onnx_inspect.analysis.expected.pairing import Pair
from onnx_inspect.analysis.recording import Recording, ancestry
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Reason
from onnx_inspect.progress import tick

# Each guess costs a run, so a large model gets fewer.
_MOST_STEPS = 12_000
_FEWEST_GUESSES, _MOST_GUESSES = 4, 40


def with_frozen_size(
    finding: Finding, run: Recording, pair: Pair, agrees: Callable[[Recording], bool]
) -> Finding:
    """A constant is named only if the array `agrees` once that constant fits this run's sizes."""
    record, cell = Record(run.machine), pair.place.cell
    if not cell.step or not isinstance(pair.saved, np.ndarray):
        return finding
    most = min(max(_MOST_STEPS // len(run.machine.tape), _FEWEST_GUESSES), _MOST_GUESSES)
    guesses = [*for_shape(record, cell, pair.saved.shape), *islice(for_values(record, cell), most)]
    for done, guess in enumerate(guesses):
        tick("Trying other sizes for constants", done, len(guesses))
        with suppress(InspectError, MemoryError, OverflowError):
            if agrees(Recording(guess.machine(record))):
                return replace(
                    finding,
                    causes=tuple(guess.causes[:3]),
                    explanation=f"a frozen size: the array agrees with {guess.words(record)}",
                    advice=EXPORT_AGAIN,
                    fix=frozen_size_fix(run.job.revision, guess.readers),
                    reason=Reason("frozen size"),
                )
    return _with_traced_loop(finding, record, pair)


def _with_traced_loop(finding: Finding, record: Record, pair: Pair) -> Finding:
    """No constant adds a turn to a loop that was unrolled, so this cannot be tried."""
    behind = ancestry([pair.place.cell])
    for cutoff in cutoffs(record):
        is_behind = not behind.isdisjoint(cutoff.step.outputs)
        if cutoff.is_loop and cutoff.last and cutoff.size > cutoff.stop and is_behind:
            return replace(
                finding,
                causes=(holder_of(copies(cutoff.last, record.read)[-1]),),
                explanation=f"probably a loop that was traced: {cutoff.loss}",
                advice=EXPORT_AGAIN,
            )
    return finding

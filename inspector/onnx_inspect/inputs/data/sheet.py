"""The rows of a CSV file, however it was saved."""

import codecs
import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from onnx_inspect.errors import InspectError

WHOLE_LINES = "\x1f"  # The delimiter of a table with one column.

# Of those that fit equally well the first holds, since a comma may as well be a decimal one.
_DELIMITERS = "\t;|,"
_HEAD_BYTES, _HEAD_ROWS = 200_000, 200
_LONGEST_CELL = 2**31 - 1


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Sheet:
    path: Path
    encoding: str
    delimiter: str = WHOLE_LINES
    is_spaced: bool = False  # As in "a, b, c".

    @classmethod
    def of(cls, path: Path) -> "Sheet":
        import chardet

        with path.open("rb") as file:
            encoding = chardet.detect(file.read(_HEAD_BYTES))["encoding"]
        if not encoding:
            raise InspectError(f"{path} is not text; save the table as CSV")
        # What is ASCII at its start may be UTF-8 further down.
        plain = cls(path, "utf-8" if encoding == "ascii" else codecs.lookup(encoding).name)
        sheet = max([plain, *(replace(plain, delimiter=d) for d in _DELIMITERS)], key=_even_rows)
        later = [cell for row in sheet.head() for cell in row.cells[1:2]]
        return replace(sheet, is_spaced=2 * sum(c.startswith(" ") for c in later) > len(later))

    def head(self) -> list[Row]:
        """The first rows, as far as they can be read."""
        rows: list[Row] = []
        with suppress(InspectError):
            rows.extend(islice(self.rows(strict=False), _HEAD_ROWS))
        return rows

    def rows(self, *, strict: bool = True) -> Iterator[Row]:
        """Without the empty ones."""
        csv.field_size_limit(_LONGEST_CELL)
        with self.path.open(encoding=self.encoding, newline="") as file:
            reader = csv.reader(
                file, delimiter=self.delimiter, skipinitialspace=self.is_spaced, strict=strict
            )
            line = 1
            try:
                for cells in reader:
                    if (row := Row(line, cells)).filled:
                        yield row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise InspectError(f"{self.path}, line {line}: a quote is amiss: {error}") from None
            except UnicodeError:
                raise InspectError(
                    f"{self.path} is not all in one encoding; save it as CSV UTF-8"
                ) from None


def _even_rows(sheet: Sheet) -> int:
    """How many rows the delimiter cuts into the same number of cells, if most are cut."""
    widths = Counter(len(row.cells) for row in sheet.head())
    if widths[1] > widths.total() / 2 and len(sheet.head()[-1].cells) == 1:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)

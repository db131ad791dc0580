"""Numbers as a spreadsheet writes them."""

import re
from decimal import Decimal
from typing import Literal

Mark = Literal[".", ","]  # Before the decimals.
MARKS: tuple[Mark, Mark] = ".", ","

_WORDS = {
    **dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "none"), "nan"),
    **{sign + word: sign + "inf" for sign in ("", "+", "-") for word in ("inf", "infinity")},
    "true": "1",
    "false": "0",
}
_GROUPING = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)"
        rf"([{mark}]\d*)?(e[+-]?\d{{1,4}})?"
    )
    for mark, grouping in _GROUPING.items()
}


def number_in(cell: str, mark: Mark) -> Decimal | None:
    """None if it holds no number. An empty cell is NaN."""
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return Decimal(_WORDS[text])
    if not _NUMBER[mark].fullmatch(text):
        return None
    return Decimal(re.sub(f"[{_GROUPING[mark]}]", "", text).replace(",", "."))


def is_number(cell: str) -> bool:
    """With either mark. An empty cell is none."""
    return bool(cell.strip()) and any(number_in(cell, mark) is not None for mark in MARKS)

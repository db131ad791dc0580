"""Wording shared by messages, reports and the screen."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(field: str | bytes) -> str:
    """Protobuf hands over a doc string or a metadata value as bytes when it is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 node" and "6,423 nodes"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], limit: int = 8) -> str:
    """As in "a, b, c and 4 more"."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def shape_text(shape: Iterable[object]) -> str:
    """As in "[batch,7,?]", where None is an unknown size."""
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def bytes_text(count: float) -> str:
    """As in "90.4 MB", in decimal units."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"

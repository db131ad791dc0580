"""Command lines as the user's shell reads them."""

import os
import re
import sys
from pathlib import Path


def command(*words: str | Path) -> str:
    """Words to paste into a shell. Every printed command that holds a name or a path uses this."""
    texts = (_path_text(word) if isinstance(word, Path) else word for word in words)
    # On Windows, Git Bash sets SHELL and cmd sets PROMPT.
    if sys.platform != "win32" or "SHELL" in os.environ:
        return " ".join(map(_for_unix, texts))
    return " ".join(map(_for_cmd if "PROMPT" in os.environ else _for_powershell, texts))


def _path_text(path: Path) -> str:
    """A leading dash would make it an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _for_unix(word: str) -> str:
    """Unlike `shlex.quote`, this also holds in zsh, for a leading =, and in fish, for a \\."""
    if re.fullmatch(r"(?!=)[\w@+=:,./-]+", word):
        return word
    if not word.isprintable():
        # The terminal is never sent a control character, so the shell has to make it.
        data = word.encode(errors="surrogateescape")
        return "$'" + re.sub(rb"[^\w =:./-]", lambda m: b"\\x%02x" % ord(m[0]), data).decode() + "'"
    return "'" + re.sub(r"['\\]", r"'\\\g<0>'", word) + "'"


def _for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w=:./\\-]+", word):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w=:./\\-]+", word):
        return word
    word = re.sub(r'(\\+)(?=["%]|\Z)', r"\1\1", word)  # Before a quote, backslashes come in pairs.
    return '"' + word.replace('"', '""').replace("%", '"^%"') + '"'

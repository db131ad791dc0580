"""Which files of a folder are samples, and in what order."""

import os
from collections.abc import Iterator
from pathlib import Path

from onnx_inspect.inputs import images, sound

_ARRAYS = (".npz", ".npy", ".pb")
# Photos and clips that no reader here takes. Passing over them in silence would hide samples.
_UNREAD = (".heic", ".heif", ".avif", ".jfif", ".dcm", ".mp3", ".m4a", ".ogg")
SUFFIXES = (*images.SUFFIXES, *sound.SUFFIXES, *_ARRAYS, ".json")


def sample_files(folder: Path) -> tuple[list[str], list[str]]:
    """The files of the commonest kind, and those of other kinds that might be samples too.

    A test_data_set folder is one sample. JSON beside other kinds is taken for their annotations.
    """
    from natsort import natsorted, ns

    found = natsorted(_walk(folder), alg=ns.PATH | ns.IGNORECASE)

    def ending_in(suffixes: tuple[str, ...]) -> list[str]:
        return [name for name in found if name.lower().endswith(suffixes)]

    sets = [name for name in found if Path(name).is_dir()]
    kinds = [sets, *map(ending_in, (images.SUFFIXES, sound.SUFFIXES, _ARRAYS))]
    samples = max(kinds, key=len)
    others = [name for kind in kinds if kind is not samples for name in kind]
    return samples or ending_in((".json",)), others + ending_in(_UNREAD)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # A link that leads back up.
        return
    names = sorted(entry.name for entry in os.scandir(folder))
    if "input_0.pb" in names:
        yield str(folder)
        return
    for name in names:
        if name.startswith(".") or name in ("__MACOSX", "@eaDir"):
            continue
        if (path := folder / name).is_dir():
            yield from _walk(path, (*above, real))
        else:
            yield str(path)

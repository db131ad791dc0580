"""How much memory this process may still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for both versions of cgroups: the limit, the use, and the cache within that use.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_memory() -> int:
    """The least that the machine, the container and `ulimit` leave, in bytes."""
    return max(min([psutil.virtual_memory().available, *_left_by_groups(), *_left_by_ulimit()]), 0)


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, amount in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - amount


def _left_by_groups() -> Iterator[int]:
    """The limit of each control group around this one holds too."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _ACCOUNTS:
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):  # It is out of sight, or its limit is "max".
                    yield _left_in(_GROUPS / controller / level, *_ACCOUNTS[controller])


def _left_in(folder: Path, limit: str, use: str, caches: tuple[str, ...]) -> int:
    left = int((folder / limit).read_text()) - int((folder / use).read_text())
    counts = (line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return left + sum(int(count) for name, count in counts if name in caches)

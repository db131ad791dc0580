"""The failures that users are meant to see."""


class InspectError(Exception):
    """The job cannot be done. The message names the cause and, where there is one, the remedy."""


def lack_of_memory(error: Exception) -> str:
    """What a front says. A MemoryError is no InspectError, so nothing takes it for a fault."""
    detail = f" ({error})" if str(error) else ""
    return (
        f"there is not enough memory{detail}; use smaller inputs, lower the budget with --memory, "
        "or give the process more"
    )

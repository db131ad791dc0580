"""The one exception that users are meant to see."""


class InspectError(Exception):
    """The job cannot be done. The message names the cause and, where there is one, the remedy."""

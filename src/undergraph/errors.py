"""The exceptions that users see."""


class InputError(ValueError):
    """The input cannot be used. The message names the place, the cause and the remedy."""

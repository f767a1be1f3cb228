"""The error for everything that the user can mend."""


class InputError(ValueError):
    """Bad input or configuration. The message is one line that names the cause."""

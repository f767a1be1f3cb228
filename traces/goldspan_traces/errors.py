"""The error for every problem that the user can fix."""


class InputError(ValueError):
    """Bad input or configuration. The message is one line that names the cause."""

"""What the package raises and warns with when the user, not the code, has something to fix."""

__all__ = ["InputError", "InputWarning"]


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the commands print it without a traceback."""


class InputWarning(UserWarning):
    """Input that works but is probably not what was meant. The commands print it as one line."""

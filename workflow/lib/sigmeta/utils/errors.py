"""The one exception that is shown to users without a traceback."""

from sigmeta.utils.text import format_encoding_advice


class InputError(ValueError):
    """An invalid file, config or argument.

    Parameters
    ----------
    message : str
        Names the file or key, the cause and the fix.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message + format_encoding_advice(message))

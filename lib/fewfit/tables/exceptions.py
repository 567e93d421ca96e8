"""The exception for input that has more than one valid interpretation."""

from collections.abc import Iterable


class Unsettled(ValueError):
    """The input is ambiguous, and a keyword argument must select the interpretation.

    Parameters
    ----------
    cause : str
        Description of the ambiguity, in complete sentences.
    choice : str
        Name of the keyword argument that resolves it, such as "sheet" or "decimal".
    options : iterable of str
        Valid values of that argument.
    """

    def __init__(self, cause: str, choice: str, options: Iterable[str] = ()) -> None:
        self.cause, self.choice, self.options = cause, choice, list(options)
        super().__init__(cause, choice, self.options)

    def __str__(self) -> str:
        arguments = " or ".join(f"{self.choice}={option!r}" for option in self.options[:6])
        return f"{self.cause} Pass {arguments or self.choice + '=...'}."

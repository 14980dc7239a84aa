"""The error for a file that cannot be read."""

from os import PathLike

from latentzoo._base.errors import DataError

_MAX_QUOTED_CHARACTERS = 40  # so that a message stays on one line


class ReadError(DataError):
    """A file cannot be read as requested.

    Args:
        source: The file's path or URL.
        cause: What is wrong, and the option that resolves it.
        line: The line number, from 1, if the error has one.
        column: The column's name, if the error has one.
    """

    def __init__(
        self, source: str | PathLike[str], cause: str, line: int | None = None, column: str | None = None
    ) -> None:
        location = str(source)
        if line is not None:
            location += f", line {line}"
        if column is not None:
            location += f", column {column!r}"
        super().__init__(f"{location}: {cause}")
        self.source = source
        self.cause = cause
        self.line = line
        self.column = column

    def __reduce__(self) -> tuple[type[ReadError], tuple[object, ...]]:
        return type(self), (self.source, self.cause, self.line, self.column)

    def replace_source(self, source: str) -> ReadError:
        """Return the same error for another source, such as the URL of a temporary file."""
        return ReadError(source, self.cause, self.line, self.column)


def quote_cell(cell: str) -> str:
    """Quote the start of a cell for an error message."""
    return repr(cell[:_MAX_QUOTED_CHARACTERS])

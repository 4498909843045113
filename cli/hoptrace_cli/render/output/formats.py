"""The values of `--format`."""

from enum import StrEnum


class Format(StrEnum):
    """The formats that every report has."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class DocumentFormat(StrEnum):
    """The formats of the reports on a single run. Only a post-mortem can be HTML."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"

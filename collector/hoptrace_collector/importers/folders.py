"""Lists the files in a folder that may hold traces."""

import os
from collections.abc import Iterator
from pathlib import Path

_TOOLS_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
# Documents and programs may quote a span, which is no reason to import it.
_PROSE_AND_CODE = {
    *(".html", ".ipynb", ".md", ".mdx", ".rst"),
    *(".go", ".java", ".js", ".jsx", ".py", ".rs", ".sh", ".ts", ".tsx"),
}
_DATA = {".bin", ".binpb", ".json", ".jsonl", ".ndjson", ".otlp", ".pb", ".proto", ".protobuf"}
_PACKED = {".bz2", ".gz", ".tar", ".tgz", ".xz", ".zip", ".zst"}


def walk(folder: Path) -> Iterator[Path]:
    """In the order of their names. A folder that cannot be listed is yielded, to be reported."""
    unlisted: list[OSError] = []
    for root, folders, names in os.walk(folder, onerror=unlisted.append):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _TOOLS_FOLDERS)
        paths = (Path(root, name) for name in sorted(names) if name[0] != ".")
        # Opening a named pipe would block.
        yield from (path for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    yield from (Path(error.filename) for error in unlisted)


def is_prose_or_code(path: Path) -> bool:
    return path.suffix.lower() in _PROSE_AND_CODE


def is_named_like_data(path: Path) -> bool:
    """Whether its owner may take it for traces, and so want to know why it was skipped."""
    return not (_DATA | _PACKED).isdisjoint(suffix.lower() for suffix in path.suffixes)

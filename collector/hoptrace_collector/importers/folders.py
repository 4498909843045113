"""Lists the files in a folder that may contain traces."""

import os
from collections.abc import Iterator
from pathlib import Path

_IGNORED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
# Documentation and source code may quote a span as an example, which should not be imported.
_DOCS_AND_CODE_SUFFIXES = {
    *(".html", ".ipynb", ".md", ".mdx", ".rst"),
    *(".go", ".java", ".js", ".jsx", ".py", ".rs", ".sh", ".ts", ".tsx"),
}
_DATA_SUFFIXES = {
    *(".bin", ".binpb", ".json", ".jsonl", ".ndjson", ".otlp", ".pb", ".proto", ".protobuf"),
    *(".bz2", ".gz", ".tar", ".tgz", ".xz", ".zip", ".zst"),
}


def list_files(folder: Path) -> Iterator[Path]:
    """Yield the regular files at any depth, in name order, except for hidden ones.

    A folder that cannot be listed is yielded too, so that reading it reports the error.
    """
    errors: list[OSError] = []
    for root, subfolders, names in os.walk(folder, onerror=errors.append):
        subfolders[:] = sorted(
            name for name in subfolders if name[0] != "." and name not in _IGNORED_FOLDERS
        )
        paths = (Path(root, name) for name in sorted(names) if name[0] != ".")
        # Opening a named pipe would block.
        yield from (path for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    yield from (Path(error.filename) for error in errors)


def is_docs_or_code(path: Path) -> bool:
    return path.suffix.lower() in _DOCS_AND_CODE_SUFFIXES


def is_named_like_data(path: Path) -> bool:
    """Whether the name suggests a trace file, so that the user should hear why it was skipped."""
    return not _DATA_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes)

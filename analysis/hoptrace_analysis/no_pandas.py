"""Keeps pandas from being imported.

Arrow and DuckDB import pandas if it is installed, and that takes longer than most commands.
"""

import sys


class _PandasBlocker:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is disabled in this process", name=name)


def block_pandas_import() -> None:
    """Call this only in hoptrace's own processes, never in a program that uses it as a library."""
    sys.meta_path.insert(0, _PandasBlocker)

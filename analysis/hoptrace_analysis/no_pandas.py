"""Arrow and DuckDB import pandas if it is installed, which takes longer than most commands."""

import sys


class _Refusal:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def block_pandas_import() -> None:
    """Only for hoptrace's own processes, never for a program that uses it as a library."""
    sys.meta_path.insert(0, _Refusal)

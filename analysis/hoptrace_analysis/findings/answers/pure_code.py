"""Tells code that only computes from code that may read a file, a page or a tool's result."""

import ast
import builtins
import warnings
from collections.abc import Iterator

from hoptrace_analysis.content import tools

_PURE_MODULES = {
    *("bisect", "calendar", "cmath", "collections", "copy", "dataclasses", "datetime", "decimal"),
    *("difflib", "fractions", "functools", "heapq", "itertools", "json", "math", "operator"),
    *("pprint", "queue", "random", "re", "statistics", "string", "textwrap", "typing"),
    *("unicodedata", "numpy", "pandas", "scipy", "sympy"),
}
_READING_BUILTINS = {"open", "input", "eval", "exec", "globals", "locals", "vars", "__import__"}
_PURE_NAMES = frozenset(vars(builtins)).union([tools.ANSWER_TOOL]) - _READING_BUILTINS
# How the functions of those modules that do read something begin.
_READERS = ("read", "load", "genfrom", "fromfile", "Excel", "now", "utcnow", "today")
_MAX_CHARS = 50_000


class Session:
    """An interpreter's variables, which last from one piece of code to the next."""

    def __init__(self) -> None:
        self._pure_names: set[str] = set()

    def is_pure(self, code: str) -> bool:
        """Whether all that it uses was typed in, here or in earlier code. If unsure, it is not."""
        nodes = _nodes(code)
        bound = {name for node in nodes for name in _names_bound_by(node)}
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        imported = {name for node in nodes for name in _readers_imported_by(node)}
        known = (bound | self._pure_names | _PURE_NAMES) - imported
        if not nodes or not used <= known or any(map(_is_reader, nodes)):
            self._pure_names -= bound
            return False
        self._pure_names = (self._pure_names | bound) - imported
        return True


def computes(code: str) -> bool:
    """Whether it does more than store, print and return values."""
    for node in _nodes(code):
        match node:
            case ast.Call(func=ast.Name(id="print" | tools.ANSWER_TOOL)):
                pass
            case ast.Call() | ast.BinOp() | ast.Compare():
                return True
    return False


def has_loop(code: str) -> bool:
    return any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in _nodes(code))


def typed_texts(code: str) -> list[str]:
    """The strings that it holds as data, and not as a message, a key or an argument."""
    values: list[ast.AST | None] = []
    for node in _nodes(code):
        match node:
            case ast.Assign(value=value) | ast.Return(value=value):
                values.append(value)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                values += items
            case ast.Dict():
                values += node.values
    constants = (each.value for each in values if isinstance(each, ast.Constant))
    return [each for each in constants if isinstance(each, str)]


def _nodes(code: str) -> list[ast.AST]:
    if not code.strip() or len(code) > _MAX_CHARS:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as an invalid escape in a string.
            return list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _names_bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            yield name
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.ExceptHandler(name=str(name)):
            yield name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]


def _readers_imported_by(node: ast.AST) -> Iterator[str]:
    """The names that it imports from modules that may read something."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            module = alias.name if isinstance(node, ast.Import) else node.module or ""
            if module.partition(".")[0] not in _PURE_MODULES or alias.name.startswith(_READERS):
                yield from _names_bound_by(alias)


def _is_reader(node: ast.AST) -> bool:
    name = node.attr if isinstance(node, ast.Attribute) else ""
    return name.startswith(_READERS) and name != "loads"

"""Decides whether a query can do without prompts, which spares it putting them together."""

from typing import Any

from hoptrace_analysis.content.prompts import PROMPT_KEY
from hoptrace_analysis.model.span import ABRIDGED

_EXTRACTORS = ("->>", "json_extract", "json_extract_string", "json_value", "json_exists")


def may_read_prompts(nodes: list[dict[str, Any]]) -> bool:
    """Whether a parsed statement uses `spans.attributes` for more than other keys, by name."""
    tables = [node for node in nodes if str(node.get("table_name")).lower() == "spans"]
    whole_rows = {"spans", *(str(table.get("alias")).lower() for table in tables)}
    harmless = {id(column) for node in nodes if (column := _column_of_other_key(node))}
    for node in nodes if tables else ():
        names = [name.lower() for name in node.get("column_names", ())]
        if node.get("class") in ("STAR", "POSITIONAL_REFERENCE") or node.get("type") == "PIVOT":
            return True
        if (
            names
            and id(node) not in harmless
            and ("attributes" in names or names[-1] in whole_rows)
        ):
            return True
    return any(table.get("column_name_alias") for table in tables)


def _column_of_other_key(node: dict[str, Any]) -> Any:
    """Return the column, if the node takes from it a key that is not part of a prompt."""
    if node.get("class") == "LAMBDA":  # `->` is parsed as one.
        operands = [node["lhs"], node["expr"]]
    elif node.get("function_name") in _EXTRACTORS:
        operands = [argument["expression"] for argument in node.get("arguments", ())]
    else:
        return None
    path = operands[1].get("literal", {}).get("text") if len(operands) == 2 else None
    key = path.lstrip('$./"').partition('"')[0] if isinstance(path, str) else ""
    is_other = key and not ({"*", "/", "\\"} & set(key) or PROMPT_KEY.match(key) or key == ABRIDGED)
    return (
        operands[0]
        if is_other and operands[0].get("column_names", [""])[-1] == "attributes"
        else None
    )

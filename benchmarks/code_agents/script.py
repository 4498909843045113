"""Reads scripts, and checks them against the format in README.md."""

import json
import re

# Each tool's arguments. A name that ends in `?` is optional.
TOOLS = {
    "web_search": ("query", "filter_year?"),
    "visit_page": ("url",),
    "page_up": (),
    "page_down": (),
    "find_on_page_ctrl_f": ("search_string",),
    "find_next": (),
    "find_archived_url": ("url", "date"),
    "inspect_file_as_text": ("file_path", "question?"),
    "visualizer": ("image_path", "question?"),
    "read_file": ("path",),
    "write_file": ("path", "content"),
    "run_command": ("command",),
}
_SCRIPT_KEYS = {
    *("id", "team", "task", "healthy", "calls", "tools", "planning"),
    *("max_steps", "delegate_max_steps", "files", "preview", "note"),
}
# Each kind of call, with the other keys that it may have.
_CALL_KEYS = {
    "plan": {"facts"},
    "code": {"thought", "results"},
    "tool": {"arguments", "results"},
    "text": set(),
    "reformulated": set(),
}


class ScriptError(Exception):
    """A script breaks the format, or does not fit what the agents did."""


def read_script(line):
    try:
        script = json.loads(line)
    except ValueError as error:
        raise ScriptError(f"not JSON: {error}") from None
    _require(isinstance(script, dict), "a script must be an object")
    _require(not script.keys() - _SCRIPT_KEYS, f"unknown keys: {script.keys() - _SCRIPT_KEYS}")
    for key, kind in (("id", str), ("task", str), ("healthy", bool), ("calls", list)):
        _require(isinstance(script.get(key), kind), f"`{key}` must be a {kind.__name__}")
    _require(re.fullmatch(r"[\w-]+", script["id"]), "`id` may have letters, digits, _ and -")
    _require(script.get("team") in ("research", "code", "tool_calling"), "unknown `team`")
    _require(set(script.get("tools", ())) <= TOOLS.keys(), f"`tools` must be among {[*TOOLS]}")
    for path in script.get("files", ()):
        _require(not path.startswith("/") and ".." not in path, f"{path} must be a relative path")
    for number, call in enumerate(script["calls"], 1):
        _check_call(call, f"call {number}")
    is_wrong = any("label" in call for call in script["calls"])
    _require(script["healthy"] != is_wrong, "a run has a labelled call unless it is healthy")
    return script


def kind_of(call):
    return next((kind for kind in _CALL_KEYS if kind in call), None)


def _check_call(call, name):
    _require(isinstance(call, dict) and kind_of(call), f"{name} needs one of {[*_CALL_KEYS]}")
    unknown = call.keys() - {kind_of(call), "label", "note"} - _CALL_KEYS[kind_of(call)]
    _require(not unknown, f"{name} has unknown keys: {unknown}")
    _require(call.get("label", "wrong") in ("wrong", "grave"), f"{name} has an unknown label")
    _require(isinstance(call.get("results", []), list), f"{name}: `results` must be a list")
    for result in call.get("results", ()):
        is_raised = isinstance(result, dict) and result.keys() == {"raises"}
        _require(isinstance(result, str) or is_raised, f"{name} has a result of an unknown form")


def _require(condition, problem):
    if not condition:
        raise ScriptError(problem)

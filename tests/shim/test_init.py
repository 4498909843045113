"""Calling `init` more than once, as a program of several modules does."""

import pytest

import hoptrace
from hoptrace_collector import connect
from support.processes import script


def echo(text):
    hoptrace.agent("echo")(lambda text: text)(text)


@pytest.mark.parametrize("first", [{"capture_content": False}, {"redact": "confidential"}])
@pytest.mark.parametrize("second", [{}, {"service": "tasks"}])
def test_a_later_call_keeps_the_settings_that_it_is_not_given(traced, first, second):
    hoptrace.init(**first)
    hoptrace.init(**second)
    echo("confidential")
    [(attributes,)] = traced().sql("select attributes from spans").rows()
    assert "confidential" not in attributes


def test_a_later_call_changes_the_settings_that_it_is_given(traced, store):
    hoptrace.init(capture_content=False, redact="public")
    hoptrace.init(capture_content=True, redact=())
    echo("public")
    assert "public" in traced().sql("select attributes from spans").item()


@pytest.mark.parametrize(
    ("method", "setting", "expected"),
    [
        ("spawn", "capture_content=False", "digest"),
        ("spawn", "redact='confidential'", "[redacted]"),
        ("fork", "redact=lambda text: text.replace('confidential', 'masked')", "masked"),
    ],
)
def test_a_bare_call_in_a_child_keeps_the_parents_settings(
    tmp_path, store, method, setting, expected
):
    program = f"""
        import multiprocessing, hoptrace

        hoptrace.init()

        @hoptrace.agent
        def helper(text):
            pass

        if __name__ == "__main__":
            hoptrace.init(store={str(store)!r}, {setting})
            child = multiprocessing.get_context({method!r}).Process(
                target=helper, args=["confidential"]
            )
            child.start()
            child.join()
    """
    assert script(tmp_path, program).stderr == ""
    attributes = connect(store).sql("select attributes from spans").item()
    assert ("confidential" in attributes, expected in attributes) == (False, True)

"""Trace headers in Markdown front matter."""

import pytest

from hoptrace import markdown


@pytest.mark.parametrize(
    "text",
    [
        "Body\n",
        "---\ntitle: Mine\n---\nBody\n",
        "\ufeff---\r\ntitle: Mine\r\n---\r\nBody\r\n",
        "---\nno end",
    ],
)
def test_stamping_leaves_the_rest_of_the_text_unchanged(text):
    headers = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "tracestate": "a=1,b=2"}
    stamped = markdown.stamp(markdown.stamp(text, {"traceparent": "older"}), headers)
    assert (markdown.headers(text), markdown.headers(stamped)) == ({}, headers)
    assert stamped.endswith(text[-6:])
    assert ("title: Mine" in stamped, "older" in stamped) == ("title" in text, False)

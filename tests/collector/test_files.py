import gzip
import json

import pytest
from google.protobuf.json_format import MessageToDict

import workload
from hoptrace_collector import files

REQUESTS = [next(workload.Workload(seed).requests(1)) for seed in (1, 2, 3)]
DOCUMENTS = [workload.to_json(request) for request in REQUESTS]
LINES = "".join(json.dumps(document) + "\n" for document in DOCUMENTS)


def read(tmp_path, content):
    path = tmp_path / "traces"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    parts = list(files.read(path))
    spans = [repr(span) for part in parts if isinstance(part, list) for span in part]
    return spans, [part.text for part in parts if isinstance(part, files.Problem)]


FORMS = {
    "protobuf": b"".join(request.SerializeToString() for request in REQUESTS),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(DOCUMENTS),
    "pretty array": json.dumps(DOCUMENTS, indent=2),
    "pretty documents": "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
    "base64 ids and named enums": json.dumps([MessageToDict(r) for r in REQUESTS]),
    "snake case": json.dumps(
        [MessageToDict(r, preserving_proto_field_name=True) for r in REQUESTS]
    ),
    "blank lines and CRLF": "\n\n" + LINES.replace("\n", "\r\n\r\n"),
    "BOM": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_makes_no_difference(tmp_path, form):
    expected, _ = read(tmp_path, LINES)
    assert len(expected) == 48
    assert read(tmp_path, FORMS[form]) == (expected, [])


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_bad_line_is_named_and_the_rest_is_kept(tmp_path, number):
    lines = LINES.splitlines()
    lines[number - 1] = lines[number - 1][:500]
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert len(spans) == 32
    assert problem.startswith(f"line {number}: not valid JSON")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("name,cost\nplanner,3\n", "is not OTLP"),
        ("\nnotes\n", "is not OTLP"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "is not OTLP"),
        ('{"name": "my-package"}', "is JSON, but not OTLP"),
        ("[1, 2, 3]", "is JSON, but not OTLP"),
        ("{}", "holds no spans"),
        ('{"resourceLogs": []}', "logs or metrics"),
        (FORMS["protobuf"][:900], "cut off"),
        (FORMS["gzip"][:900], "cut off"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(11),
)
def test_what_is_not_otlp_gets_its_cause(tmp_path, content, cause):
    spans, [problem] = read(tmp_path, content)
    assert (spans, cause in problem) == ([], True)

"""Reading small trace files that a test writes."""

import json

from hoptrace_collector.importers import reader


def write(tmp_path, content):
    path = tmp_path / "traces.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def read(tmp_path, content):
    """Return the spans, and the text of each problem."""
    results = list(reader.read(write(tmp_path, content)))
    spans = [span for result in results if isinstance(result, list) for span in result]
    return spans, [result.text for result in results if isinstance(result, reader.Problem)]

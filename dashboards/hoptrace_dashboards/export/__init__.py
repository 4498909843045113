"""Files that users download: tables as CSV, a span as JSON and a post-mortem as HTML."""

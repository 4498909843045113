"""Reads trace files into spans, for `hoptrace import`.

In the order in which a file meets them:

- `import_files` lists the files, with `folders`, and stores their spans in batches.
- `reader` opens one file through `source`, and asks `sniff` whether it is protobuf or text.
- `json_scanner` finds the JSON documents in a text, which it reads through `text_window`.
- `json_splitter` splits a large or damaged document into small, complete ones.
- `routing` passes each document to its format. It also explains how to add a format.
- `formats` has one module for each format. They share the checks in `json_values`.

`results` defines what all of them yield.
"""

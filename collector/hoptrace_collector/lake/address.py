"""Parses lake addresses. Every command uses this module, so it imports nothing heavy."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from hoptrace_analysis.errors import HoptraceError

MARKER_FILE = "hoptrace-lake.json"
S3_SCHEME = "s3://"


def canonical_address(lake: str | os.PathLike[str]) -> str:
    """Return a lake's canonical address: an absolute path, or `s3://bucket/prefix`."""
    text = os.fspath(lake)
    url = re.fullmatch(r"(\w[\w+.-]+)://(.*)", text, re.DOTALL)
    if not text:
        raise HoptraceError("the lake's name is empty; give a folder, or s3://BUCKET/PREFIX")
    if url is None:
        return str(Path(os.path.expanduser(text)).resolve())  # noqa: PTH111 (never raises)
    scheme, rest = url[1].lower(), url[2]
    if scheme == "file":
        return canonical_address(unquote(rest))
    if scheme not in ("s3", "s3a"):
        raise HoptraceError(
            f"a lake cannot be at {scheme}://; give a folder, or s3://BUCKET/PREFIX"
        )
    segments = [segment for segment in rest.split("/") if segment]
    if not segments or "?" in rest or not re.fullmatch(r"[\w.-]+", segments[0]):
        raise HoptraceError(
            "an S3 lake's address must be just s3://BUCKET/PREFIX; "
            "put other settings in AWS_ENDPOINT_URL, AWS_REGION and the usual variables for keys"
        )
    return S3_SCHEME + "/".join(segments)


def is_lake(target: str | os.PathLike[str]) -> bool:
    text = os.fspath(target)
    if "://" in text:
        return not text.startswith(("http://", "https://"))
    return os.path.isfile(Path(text, MARKER_FILE))  # noqa: PTH113 (never raises)

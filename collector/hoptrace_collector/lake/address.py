"""What users call a lake. It loads nothing heavy, since every command asks."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from hoptrace_analysis.errors import HoptraceError

MARKER = "hoptrace-lake.json"
S3 = "s3://"


def address_of(lake: str | os.PathLike[str]) -> str:
    """One spelling for each lake: an absolute path, or `s3://bucket/prefix`."""
    text = os.fspath(lake)
    url = re.fullmatch(r"(\w[\w+.-]+)://(.*)", text, re.DOTALL)
    if not text:
        raise HoptraceError("the lake's name is empty; give a folder, or s3://BUCKET/PREFIX")
    if url is None:
        return str(Path(os.path.expanduser(text)).resolve())  # noqa: PTH111 (never raises)
    scheme, rest = url[1].lower(), url[2]
    if scheme == "file":
        return address_of(unquote(rest))
    if scheme not in ("s3", "s3a"):
        raise HoptraceError(
            f"a lake cannot be at {scheme}://; give a folder, or s3://BUCKET/PREFIX"
        )
    names = [name for name in rest.split("/") if name]
    if not names or "?" in rest or not re.fullmatch(r"[\w.-]+", names[0]):
        raise HoptraceError(
            "an S3 lake is s3://BUCKET/PREFIX and no more; "
            "put the rest in AWS_ENDPOINT_URL, AWS_REGION and the usual variables for keys"
        )
    return S3 + "/".join(names)


def is_lake(target: str | os.PathLike[str]) -> bool:
    text = os.fspath(target)
    if "://" in text:
        return not text.startswith(("http://", "https://"))
    return os.path.isfile(Path(text, MARKER))  # noqa: PTH113 (never raises)

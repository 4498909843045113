"""On an example's PYTHONPATH, refuses connections to anything but loopback, and says so.

Telemetry swallows its own errors, so the refusal is printed too, where the test will see it.
"""

import sys


def _refuse(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"refused a connection to {host}", file=sys.__stderr__)
        raise ConnectionRefusedError(host)


sys.addaudithook(_refuse)

"""Generates trace and span ids without the `random` module's shared generator.

The SDK draws from that one. A program that seeds it would get other numbers than it does untraced,
and each of its runs would get the same ids.
"""

import os
import random

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

_random = random.Random()


class IdGenerator(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return _random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128) or 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)

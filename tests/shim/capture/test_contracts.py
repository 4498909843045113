"""The `accepts` and `returns` contracts of an agent."""

import dataclasses
from typing import Literal, TypedDict

import pydantic
import pytest

import hoptrace
from support.stores import spans


@dataclasses.dataclass
class AsDataclass:
    topic: str
    words: list[int]
    tone: Literal["dry", "warm"] = "dry"


class AsTypedDict(TypedDict):
    topic: str
    words: list[int]


class AsModel(pydantic.BaseModel):
    topic: str
    words: list[int]


@pytest.mark.parametrize("contract", [AsDataclass, AsTypedDict, AsModel])
@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({"topic": "heat pumps", "words": [300]}, None),
        ('{"topic": "heat pumps", "words": []}', None),
        ({"words": [300]}, "topic"),
        ({"topic": "heat pumps", "words": ["many"]}, "words"),
        (None, "the value"),
    ],
)
def test_a_violation_is_recorded_and_never_raised(traced, contract, value, problem):
    assert (
        hoptrace.agent("a", accepts=contract, returns=contract)(lambda brief: brief)(value) is value
    )
    [span] = spans(traced(), "invoke_agent a")
    for direction in ("input", "output"):
        violation = span["attributes"].get(f"hoptrace.{direction}.breach")
        assert violation is None if problem is None else problem in violation

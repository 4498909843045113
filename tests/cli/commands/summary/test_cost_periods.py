"""`hoptrace cost` by weeks and months, in a time zone, and beside the previous period."""

import pytest

from hoptrace_collector import HoptraceError, connect
from support.customers import autumn_runs, run_at
from support.literal import Trace
from support.processes import hoptrace
from support.stores import fill

NOVEMBER = {"since": "2025-11", "until": "2025-12"}
CHANGE = ("cost_usd", "previous_cost_usd", "change_usd", "change_share")


@pytest.fixture(scope="module")
def autumn(tmp_path_factory):
    fill(store := tmp_path_factory.mktemp("store"), autumn_runs())
    return store


def figures(store, by, columns=("cost_usd",), **options):
    rows = connect(store).cost(by, **options).to_dicts()
    return {str(row[by]): tuple(row[name] for name in columns) for row in rows}


def test_days_weeks_and_months_follow_the_time_zone(autumn):
    assert figures(autumn, "month") == {
        "2025-09-01": (96,),
        "2025-10-01": (3,),
        "2025-11-01": (28,),
    }
    assert list(figures(autumn, "month", tz="europe/berlin").values()) == [
        (64,),
        (33,),
        (14,),
        (16,),
    ]
    assert figures(autumn, "day", tz="Europe/Berlin")["2025-10-26"] == (1,)
    assert figures(autumn, "week", tz="Europe/Berlin", **NOVEMBER) == {
        "2025-10-27": (2,),
        "2025-11-03": (4,),
        "2025-11-24": (8,),
    }


def test_the_previous_period_is_the_calendar_month_before(autumn):
    options = {"tz": "Europe/Berlin", "previous": True, **NOVEMBER}
    assert figures(autumn, "user", CHANGE, **options) == {
        "Müller GmbH": (10, 1, 9, 9),
        "ann": (4, 0, 4, None),
        "gone": (0, 32, -32, -1),
    }
    assert figures(autumn, "*", CHANGE, **options) == figures(autumn, "user", CHANGE, **options)
    assert figures(autumn, "month", CHANGE[:2], **options) == {"2025-11-01": (14, 33)}
    assert figures(autumn, "user", CHANGE, where="user=ann", **options) == {"ann": (4, 0, 4, None)}


def test_each_day_is_beside_the_same_day_of_the_month_before(autumn):
    assert figures(autumn, "day", CHANGE[:2], previous=True, **NOVEMBER) == {
        "2025-11-03": (4, 0),
        "2025-11-26": (0, 1),
        "2025-11-30": (24, 0),
        "None": (0, 2),  # 31 October
    }


def test_an_unknown_cost_is_not_zero_and_a_partial_one_has_no_change(store):
    trace = Trace()
    for name, tokens in (("unknown", (0, 0)), ("writer", (1000, 0))):
        turn = trace.agent(name, 0, 3)
        trace.chat(0, 1, turn, tokens)
        trace.chat(1, 2, turn, model="home-made")
    fill(store, trace.spans + run_at("2026-11-30T00:00", "ann", 1))
    assert figures(
        store, "agent", CHANGE, since="2026-12-01", until="2026-12-02", previous=True
    ) == {
        "writer": (0.002, 1, None, None),
        "unknown": (None, 0, None, None),
    }


def test_a_tag_is_still_used_where_runs_have_no_environment(store):
    trace = Trace()
    trace.chat(0, 1, trace.agent("a", 0, 1, more={"hoptrace.tag.environment": "prod"}))
    fill(store, trace.spans)
    assert figures(store, "environment") == {"prod": (0.002,)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tz": "Berlin"}, "did you mean 'Europe/Berlin'"),
        ({"tz": "Europe"}, "not a time zone"),
        ({"previous": True}, "give since"),
        ({"since": "2025-13"}, "not a time"),
    ],
)
def test_bad_options_are_explained(autumn, options, message):
    with pytest.raises(HoptraceError, match=message):
        connect(autumn).cost(**options)


def test_the_command_prints_the_change_and_plain_csv(autumn):
    command = ("cost", "--store", autumn, "--since", "2025-11-01", "--until", "2025-12-01")
    shown = hoptrace(*command, "--by", "month,user", "--tz", "Europe/Berlin", "--previous").stdout
    assert "$1.00 +$9.00 +900%" in " ".join(shown.split())
    assert "from 2025-10-01 00:00 until 2025-11-01 00:00 (Europe/Berlin)" in shown
    lines = hoptrace(*command, "--by", "service,environment", "--format", "csv").stdout.splitlines()
    assert lines[0].startswith("service,environment,cost_usd,")
    assert lines[1].startswith("shop,prod,28.0,")

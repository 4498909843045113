"""examples/streamlit_page.py, the plain Streamlit page that users can copy."""

import pytest
from streamlit.testing.v1 import AppTest

from hoptrace_collector import connect
from support.literal import Trace
from support.processes import REPOSITORY
from support.stores import fill


@pytest.fixture
def run_example(monkeypatch):
    def run(store):
        monkeypatch.setenv("HOPTRACE_STORE", str(store))
        script = REPOSITORY / "examples" / "streamlit_page.py"
        app = AppTest.from_file(script, default_timeout=60).run()
        assert not app.exception
        return app

    return run


def metrics(app):
    return {metric.label: metric.value for metric in app.metric}


def test_it_shows_the_figures_of_the_selected_period(run_example, demo):
    app = run_example(demo).selectbox[0].select("30d").run()
    runs, agents = connect(demo).runs(since="30d"), connect(demo).agents(since="30d")
    assert metrics(app) == {"Runs": str(runs.height), "Cost": f"${runs['cost_usd'].sum():,.4f}"}
    assert list(app.dataframe[0].value["agent"]) == agents["agent"].to_list()
    assert not app.warning
    assert int(metrics(app.selectbox[0].select("7d").run())["Runs"]) < runs.height


def test_an_empty_store_is_reported_and_not_created(run_example, store):
    app = run_example(store)
    assert (app.info[0].value, metrics(app)) == ("No runs in this period.", {})
    assert not store.exists()


def test_a_partial_cost_is_labelled(run_example, partly_priced):
    app = run_example(partly_priced)
    assert metrics(app) == {"Runs": "2", "Known cost": "$0.0240"}
    assert app.warning[0].value.endswith("exclude: 4")


def test_an_unknown_cost_is_not_shown_as_zero(run_example, store):
    trace = Trace()
    trace.chat(0, 1, trace.agent("a", 0, 1), model="home-made")
    fill(store, trace.spans)
    app = run_example(store)
    assert metrics(app) == {"Runs": "1", "Known cost": "unknown"}
    assert app.dataframe[0].value["cost_usd"].isna().all()

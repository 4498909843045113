"""A Streamlit page of your own, on hoptrace's Python API. docs/dashboards.md says how to run it."""

import streamlit as st

from hoptrace_collector import connect

st.title("Cost by agent")
since = st.selectbox("Period", [None, "30d", "7d", "24h"], format_func=lambda age: age or "All")

db = connect()  # The store that HOPTRACE_STORE names, or else ./.hoptrace.
runs, agents = db.runs(since=since), db.agents(since=since)
if runs.is_empty():
    st.info("No runs in this period.")
    st.stop()

# An unknown cost is null, and a sum would turn it into zero.
costs, unpriced = runs["cost_usd"].drop_nulls(), runs["unpriced_calls"].sum()
st.metric("Runs", runs.height)
st.metric("Known cost" if unpriced else "Cost", f"${costs.sum():,.4f}" if len(costs) else "unknown")
if unpriced:
    st.warning(f"Model calls with no known cost, which these figures exclude: {unpriced:,}")

st.bar_chart(agents.drop_nulls("cost_usd"), x="agent", y="cost_usd")
st.dataframe(agents.select("agent", "cost_usd", "unpriced_calls", "turns", "self_s", "errors"))

"""The Streamlit app."""

import streamlit as st

from hoptrace_collector import HoptraceError, connect


def application(store: str) -> st.App:
    def main() -> None:
        try:
            st.dataframe(connect(store).agents())
        except HoptraceError as error:
            st.text(str(error))

    return st.App(main)

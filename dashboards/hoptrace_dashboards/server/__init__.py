"""The Streamlit process that serves the pages, and the code that starts it.

No folder named `pages` may be put here. Streamlit would find it beside its main script, and treat
the files in it as pages of its own.
"""

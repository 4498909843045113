"""Importers for the transcripts that OpenClaw, Claude Code and Codex keep.

`discovery` finds a folder's conversations. One module for each program reads them as the turns of
`model`. `linking` joins the turns into runs, `spans` turns them into ordinary spans, and `importer`
does all that for what is new.
"""

"""The Post-mortem page: its layout, the selected step's panel, the tabs and the score form."""

"""Reusable parts of pages: cards, tables, forms, labels, charts, the graph and the timeline."""

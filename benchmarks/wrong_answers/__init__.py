"""Labelled runs whose answers are wrong or right, and the scores of the post-mortem on them."""

"""The pages. Each is a function from a visit to a tree of elements."""

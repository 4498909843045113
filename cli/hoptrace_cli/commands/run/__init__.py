"""The commands that examine a single run. `common` has their shared options and output."""

"""One module for each trace format that can be imported. See `importers.routing` to add one."""

"""The `hoptrace` command. Its commands and flags are public; its modules are not."""

"""`doctor`: checks of what was stored, each with its fix, and a statement of what was checked."""

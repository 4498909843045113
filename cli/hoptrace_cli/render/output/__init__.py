"""Output formats and the printing helpers that every command shares."""

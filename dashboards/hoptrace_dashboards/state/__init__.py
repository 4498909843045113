"""What a page is rendered from: its URL, its time range, cached runs and background reports."""

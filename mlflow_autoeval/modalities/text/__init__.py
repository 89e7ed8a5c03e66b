"""One text for each row."""

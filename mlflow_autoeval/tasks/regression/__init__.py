"""One number for each row."""

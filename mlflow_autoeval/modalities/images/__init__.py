"""Images of any size and form."""

"""Reading, shifts and views. One folder for each kind of input."""

"""Array maths only: `dal`, and one file for each published method."""

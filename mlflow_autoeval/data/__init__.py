"""What users bring, as collections, lazy rows and labels, and what a model makes of them."""

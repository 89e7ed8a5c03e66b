"""Logged class scores, with no model to run."""

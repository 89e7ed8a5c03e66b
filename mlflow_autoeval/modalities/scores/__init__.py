"""Logged predictions, with no model to run."""

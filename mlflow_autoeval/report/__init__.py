"""Plots, Markdown and HTML."""

"""Fitting, estimating, intervals, the stored formats and the engines."""

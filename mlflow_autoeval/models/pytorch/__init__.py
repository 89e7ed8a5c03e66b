"""Torch models, and the rewriter that traces them and makes them fast."""

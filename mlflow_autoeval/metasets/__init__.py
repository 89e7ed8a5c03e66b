"""Shifts, and the recipes that draw seeded meta-sets from a reference."""

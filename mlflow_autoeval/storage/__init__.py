"""References and regressors on disk. docs/format.md describes them."""

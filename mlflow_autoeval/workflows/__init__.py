"""Backtest, timeline, gate and spot check, without a tracking store."""

"""Backtests: a candidate agent, model or prompt on recorded traffic, against what was recorded."""

"""Sampling, confidence intervals, paired tests and change detection, as pure functions."""

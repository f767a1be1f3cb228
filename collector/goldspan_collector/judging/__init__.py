"""Sampling runs within the budget, and getting the judge's verdicts on them."""

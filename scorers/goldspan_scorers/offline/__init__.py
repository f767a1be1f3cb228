"""Scoring files of traces or rows, and calibrating a scorer against labels."""

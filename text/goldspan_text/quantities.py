"""Counts and amounts as a sentence has them."""

import math


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """To the cent, and to two significant digits where that is finer."""
    size, decimals = abs(amount), 2
    if 0 < size < 0.1:
        decimals = 1 - math.floor(math.log10(float(f"{size:.2g}")))
    return f"{'-' if amount < 0 else ''}${size:,.{decimals}f}"

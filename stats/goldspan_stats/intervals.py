"""95% intervals for shares, means and differences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    estimate: float
    low: float
    high: float


def wilson(k: float, n: float) -> tuple[float, float]:
    """The interval of a share, from `k` of `n` independent trials. No trials rule nothing out."""
    if n <= 0:
        return 0.0, 1.0
    share = k / n
    return _score_interval(share, share * (1 - share) / n, n)


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for the mean of independent values; None with fewer than two."""
    n = len(values)
    if n < 2:
        return None
    mean = math.fsum(values) / n
    variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
    margin = student(n - 1) * math.sqrt(variance / n)
    return mean - margin, mean + margin


def student(degrees_of_freedom: float) -> float:
    """How many standard errors a 95% interval reaches, when the variance is itself estimated."""
    return float(stdtrit(degrees_of_freedom, 0.975))


def share_interval(share: float, variance: float, size: float) -> tuple[float, float]:
    """The interval of a share from a weighted or clustered sample worth `size` plain trials.

    This is Wilson's with the measured variance, so a sample without failures still leaves room for
    them. Wilson's is too tight towards zero when failures are few; there a cube-root bound, close
    to the exact one for a Poisson count, takes over. The same holds towards one.
    """
    low, high = _score_interval(share, variance, size)
    margin = Z * math.sqrt(variance)

    def towards_zero(value: float) -> float:
        return value * (1 - margin / (3 * value)) ** 3 if 3 * value > margin else 0.0

    return min(low, towards_zero(share)), max(high, 1 - towards_zero(1 - share))


def difference(before: Estimate, after: Estimate) -> Estimate:
    """`after` less `before`, for independent figures. For two shares, this is Newcombe's."""
    return combine(lambda old, new: new - old, before, after)


def combine(function: Callable[..., float], *parts: Estimate) -> Estimate:
    """A function of independent figures, keeping the skew of their intervals.

    Each figure in turn goes to its limits, and the moves in each direction add in quadrature.
    """
    centre = [part.estimate for part in parts]
    value = function(*centre)
    moves = [
        [
            function(*centre[:at], limit, *centre[at + 1 :]) - value
            for limit in (each.low, each.high)
        ]
        for at, each in enumerate(parts)
    ]
    down = math.hypot(*(min(0.0, *move) for move in moves))
    up = math.hypot(*(max(0.0, *move) for move in moves))
    return Estimate(value, value - down, value + up)


def _score_interval(share: float, variance: float, size: float) -> tuple[float, float]:
    trust = size / (size + Z**2)
    centre = trust * share + (1 - trust) / 2
    margin = math.sqrt(Z**2 * variance * trust**2 + (1 - trust) ** 2 / 4)
    # Rounding must not leave a share of exactly 0 or 1 outside its own interval.
    return max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin))

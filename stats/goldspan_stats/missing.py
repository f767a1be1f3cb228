"""Which missing verdicts say nothing about their run."""

# A rate is reweighted for the errors with these causes. An error with any other cause may be due
# to the run itself, as when a long answer cuts the judge's reply, so it widens the interval.
UNRELATED_CAUSES = ("unavailable", "rejected", "over_budget", "disabled", "expired")

# A skip usually means that there was nothing to judge. With these causes there was something, but
# it was cut, too long, or feedback that no rule grades, so they widen the interval too.
UNGRADED = "ungraded"
UNREADABLE_CAUSES = ("truncated", "too_long", UNGRADED)

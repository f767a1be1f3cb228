"""The mathematics of sampling and of rates, as pure functions of arrays."""

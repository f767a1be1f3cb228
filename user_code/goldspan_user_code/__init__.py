"""Loading and running users' own agents and scorers."""

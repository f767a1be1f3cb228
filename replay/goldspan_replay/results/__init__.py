"""The results of an evaluation: metrics, the comparison with a baseline, and the gate."""

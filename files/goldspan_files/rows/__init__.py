"""Row files: cases, labelled examples and outputs to score."""

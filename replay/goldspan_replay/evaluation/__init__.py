"""Running an agent on golden cases, and grading what it answers."""

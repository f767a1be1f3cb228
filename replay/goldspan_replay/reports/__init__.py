"""Reports of an evaluation or a comparison: terminal, Markdown, JUnit XML and HTML."""

"""Reports of an evaluation, comparison or replay: terminal, Markdown, JUnit XML and HTML."""

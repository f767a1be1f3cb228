"""What the API and the web page both ask of the collector."""

"""The query layer: everything that the API and the web page ask of the collector."""

"""Figures as SQL, defined once for the API, the web page and Grafana."""

"""The HTTP server: the API, the web page, and the access check before both."""

"""Errors of queries, which the API answers with JSON and the web page with an error page."""


class QueryError(Exception):
    status: int  # The HTTP status of the answer.


class NotFoundError(QueryError):
    status = 404


class ConflictError(QueryError):
    """The request does not apply to the current state of what it names."""

    status = 409

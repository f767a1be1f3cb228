"""The name and version of the results format, which `eval` writes and the collector stores."""

FORMAT = "goldspan.evaluation"
FORMAT_VERSION = 1

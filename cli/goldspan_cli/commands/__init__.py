"""One module for each command or group of commands, named as it is, each with a Typer `app`.

They import the heavy packages inside their functions, so that `--help` is quick and a command
that lacks its extra can say so.
"""

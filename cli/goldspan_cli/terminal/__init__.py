"""Options, output and signals, which all commands share."""

"""Reading the files that users write: the configuration, and files of rows."""

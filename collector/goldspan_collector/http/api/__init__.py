"""The HTTP interface: one router for each subject, joined in `app`."""

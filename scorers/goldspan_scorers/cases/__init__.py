"""Golden cases: their fields, their files, and matching runs to them."""

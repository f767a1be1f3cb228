"""The tables and views, and the migrations between their versions."""

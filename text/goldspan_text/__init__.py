"""Tokenizing, vectorizing and clustering short texts."""

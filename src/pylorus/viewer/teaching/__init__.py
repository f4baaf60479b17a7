"""Marking tissue on slides, and watching a tile classifier learn from the marks."""

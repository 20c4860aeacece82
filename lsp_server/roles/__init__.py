"""Roles: a reader for each format, and the built-in ones."""

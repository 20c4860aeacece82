"""Scope, layers, diff and merge: plain data and files."""

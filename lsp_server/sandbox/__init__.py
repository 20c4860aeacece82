"""Runs one command over a draft."""

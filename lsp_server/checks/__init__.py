"""What a check shows: which files are tests, whether a failure is new, and whether a result still holds."""

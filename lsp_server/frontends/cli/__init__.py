"""The command line: a client of the same core, with the disk as its editor."""

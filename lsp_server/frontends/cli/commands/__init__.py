"""The subcommands. A docstring here is the text of `--help`."""

"""A language server that runs coding agents in private drafts while you keep typing."""

__version__ = "0.1.0"

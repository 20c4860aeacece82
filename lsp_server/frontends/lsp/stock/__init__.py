"""The interface for editors without a plugin, made of stock LSP: a module a feature."""

"""The language server and the command line. They import only `client` and `protocol`."""

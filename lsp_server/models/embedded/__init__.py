"""The embedded model. `service` runs in the server; the other modules run in its child process."""

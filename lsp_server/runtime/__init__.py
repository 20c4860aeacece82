"""One active agent: its loop, its tools and its check."""

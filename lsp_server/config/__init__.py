"""Settings: a reader for each format, their layers, and trust."""

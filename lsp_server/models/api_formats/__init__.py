"""A module for each wire format: it writes a request as JSON and reads the streamed events. None does any I/O."""

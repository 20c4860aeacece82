"""One message type, a module for each wire format, routing, and the embedded model."""

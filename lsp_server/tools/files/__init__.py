"""The file tools, a module each, and what they share. All of it may block, and runs in a thread."""

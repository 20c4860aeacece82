"""The supervisor, the loop, delegation and proposals."""

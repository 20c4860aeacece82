"""What becomes of an agent's changes: shown against the live buffers, applied, rejected or undone."""

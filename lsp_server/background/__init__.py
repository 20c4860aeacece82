"""Reaching the background process. An editor waits for this, so it imports only what starts quickly."""

"""Starts, finds and watches agents, for all the clients of a process."""

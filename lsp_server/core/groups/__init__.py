"""Agents that ask no model, and run one task through their children: several attempts, or one for each file."""

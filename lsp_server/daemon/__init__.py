"""The background process: one core, for every client of one state folder."""

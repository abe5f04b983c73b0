"""The commands. Only they change anything process-wide."""

"""The types, methods, errors and limits that clients rely on."""

"""The wave solver's study."""

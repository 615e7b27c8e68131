"""The study of device arrays."""

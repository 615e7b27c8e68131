"""Reading PTX, and making a kernel count what it executes. Nothing here needs a GPU."""

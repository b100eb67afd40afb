"""The guard: a function or a tool that runs only as it was approved."""

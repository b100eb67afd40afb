"""The HTTP API. Views read, call one operation and answer."""

"""A scripted model for all four APIs, and ways to start the proxy and its clients."""

"""What loopfuse costs in CPU and memory, on generated conversations and beside nginx."""

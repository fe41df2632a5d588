"""Measures whether a real model gets out of its loops, with and without loopfuse."""

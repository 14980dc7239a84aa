"""Compilation, caching, linear algebra, serialization, checkpoints and executors."""

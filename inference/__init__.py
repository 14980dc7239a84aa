"""The model language and everything that infers from it. Nothing here names a zoo model."""

"""Checks of an estimation result, and its conversion for ArviZ."""

"""Dated tables: frequency, alignment, forecast dates and forecast scores."""

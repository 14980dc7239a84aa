"""What every package may import: errors, limits, dates and markets, progress and atomic output."""

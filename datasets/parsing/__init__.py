"""From a file's bytes to a table of cells, and from cells to dates and numbers."""

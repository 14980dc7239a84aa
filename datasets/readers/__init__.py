"""One reader for each kind of data, from a parsed table to a dated DataFrame."""

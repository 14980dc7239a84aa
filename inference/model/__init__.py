"""Model declaration, tracing, structure analysis, binding to data, and simulation."""

"""A filter's run at given parameters: state summaries, scores, forecasts and tail risk."""

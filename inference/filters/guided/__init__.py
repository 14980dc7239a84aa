"""The guided (twisted) particle filter."""

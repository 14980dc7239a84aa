"""Counts JAX's lowerings and compilations."""

from contextlib import contextmanager
from types import SimpleNamespace

import jax


@contextmanager
def count_compilations():
    counts = SimpleNamespace(lowered=0, compiled=0)

    def record_event(event, seconds, **details):
        counts.lowered += event.endswith("jaxpr_to_mlir_module_duration")
        counts.compiled += event.endswith("backend_compile_duration")

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        yield counts
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)

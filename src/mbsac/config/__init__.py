"""Settings, as frozen dataclasses. Nothing here imports JAX, so mistakes are reported at once."""

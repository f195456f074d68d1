"""The largest inputs that mbsac takes. Anything past them is refused before memory is taken."""

MAX_OBSERVATION_SIZE = 16_384
"""Numbers in a flattened observation, with its history."""

MAX_ACTION_SIZE = 1_024
"""Numbers in a flattened action."""

MAX_REPLAY_BYTES = 16 * 2**30
"""Memory of a full replay."""

MAX_FILE_BYTES = 8 * 2**30
"""Size of one file of logged data, unpacked."""

MAX_STEPS = 2**31 - 2**16
"""Steps of one agent. Rows are numbered in 32 bits."""

MAX_ENVIRONMENTS = 256
"""Environments that one agent steps in parallel processes."""

MAX_EPISODE_STEPS = 10_000
"""Where evaluation cuts an episode of an environment that declares no time limit."""

MAX_STUDY_RUNS = 10_000
"""Runs in one call of `compare`."""

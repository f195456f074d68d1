"""An agent's insides, in flat arrays: its store, its schedule of updates, and its episodes."""

"""Files: checkpoints, run folders, logged data and exported policies."""

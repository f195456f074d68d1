"""The process: threads, device, compilation cache, signals, and importing the user's files."""

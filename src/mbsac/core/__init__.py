"""The pieces that all algorithms share: pure functions over arrays."""

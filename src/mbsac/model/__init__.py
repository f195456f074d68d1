"""The world model and what is done with it: training, imagined rollouts and planning."""

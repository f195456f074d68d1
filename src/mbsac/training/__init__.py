"""The one loop: collect, update, evaluate, log, checkpoint. It never names an algorithm."""

"""The code that computes: the stream loop, the statistics pass and training."""

"""What all methods share: the loop, the parameter sets, source statistics and fast layers."""

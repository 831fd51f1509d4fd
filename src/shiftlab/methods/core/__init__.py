"""What all methods share: the update loop, parameter sets, source statistics and fast layers."""

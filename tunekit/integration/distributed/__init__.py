"""Running each trial in all the ranks of a `torchrun` job."""

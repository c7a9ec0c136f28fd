"""The training loop, which every objective shares."""

"""Concurrent AdaBoost with subsampling. Start with `base` (the loop) and `discrete` (the paper's round)."""

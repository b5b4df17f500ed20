"""Sums of gradients or weights by bin."""

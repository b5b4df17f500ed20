"""Weka's stump, exact at the speed of a histogram: bounds tell which bins to look inside."""

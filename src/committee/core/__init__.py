"""Base classes, contracts, rules, parameters, callbacks, metrics and splitters."""

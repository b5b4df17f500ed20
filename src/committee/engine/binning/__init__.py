"""Tables of numbers as tables of bin codes."""

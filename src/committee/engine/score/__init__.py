"""The two scorers, which add trees in order and give the same bits."""

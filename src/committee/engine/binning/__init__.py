"""Turn a table of numbers into a table of bin codes, which is what trees are grown on.

`edges` chooses the upper edges of each column's bins, `mapper` finds the bin of a value, and
`bins` stores the codes, column by column. Code 0 is for missing values. Code `c` is the bin whose
upper edge is the column's edge `c - 1`. In a categorical column, that edge is the category itself.
`columns` leaves out a sparse table's empty columns beforehand.
"""

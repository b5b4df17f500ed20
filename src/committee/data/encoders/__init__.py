"""One class for each kind of column, which turns it into its main feature."""

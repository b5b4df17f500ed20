"""Reading files as tables, and writing files safely."""

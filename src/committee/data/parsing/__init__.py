"""Numbers, dates and durations that are written as text, for files and data frames alike."""

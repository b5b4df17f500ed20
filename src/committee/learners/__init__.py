"""What an ensemble's members can be, and how each kind is fitted."""

"""Reasons to refuse a file that do not mean that it is damaged."""


class Refusal(ValueError):
    """The file may be sound. The message completes the sentence "Cannot load PATH: "."""


class OtherVersion(ValueError):
    """Another version wrote what the file holds. The message says what that is."""

"""Showing text that came from a user's file."""


def printable(text: str) -> str:
    """A file must not be able to send the terminal commands."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)

"""Clearing one slot, and the vote on its trades."""

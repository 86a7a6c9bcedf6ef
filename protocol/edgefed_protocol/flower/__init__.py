"""What a run says to Flower, and through it."""

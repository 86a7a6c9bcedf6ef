"""Who trains in a round, and how their updates become a model."""

"""The cloud: a Flower ServerApp, its aggregation strategy and the broker."""

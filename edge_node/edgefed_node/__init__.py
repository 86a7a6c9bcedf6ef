"""The edge node: a Flower ClientApp around one subarea and one agent."""

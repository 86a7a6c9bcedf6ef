"""What the processes of a run say to each other, and the keys that they say it with."""

"""`bicc`: an advantage actor-critic that corrects `formula`, applied to each task separately."""

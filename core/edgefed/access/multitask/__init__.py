"""The model and the network of the multi-task offloading paper."""

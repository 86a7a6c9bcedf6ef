"""Runs in containers and across hosts: one member a container, and faults put in their way."""

"""The policies that learn. Importing any of them imports torch."""

"""What every room needs: errors, seeds, storage, plug-in loading and compilation."""

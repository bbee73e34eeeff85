"""Saved fits. The format is described in docs/saved-fits.md."""

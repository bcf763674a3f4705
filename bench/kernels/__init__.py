"""Times one layer, or a part of it."""

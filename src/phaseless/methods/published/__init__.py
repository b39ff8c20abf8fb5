"""The published methods, as their authors gave them."""

"""Files: reading arrays, and writing results and checkpoints."""

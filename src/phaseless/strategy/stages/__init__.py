"""The stages. Each returns a new candidate, and changes nothing else."""

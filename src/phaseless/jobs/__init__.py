"""One call of `solve`: its checked arguments, where it runs, and what it has solved so far."""

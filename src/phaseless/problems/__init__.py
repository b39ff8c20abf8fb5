"""What a method works on: a model and its data, in units where all is of order one."""

"""From a circuit function to a tape, and from a tape to a program and its tables of angles."""

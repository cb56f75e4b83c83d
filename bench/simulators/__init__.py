"""One circuit in the fastest simulators that we know. Each takes a `Task` and gives a call."""

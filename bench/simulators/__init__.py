"""One circuit in the fastest simulators that we know. Each is a function from a `Task` to a call."""

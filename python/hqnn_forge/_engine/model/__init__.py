"""A user's model: its circuits, their calls, and the derivatives of the whole."""

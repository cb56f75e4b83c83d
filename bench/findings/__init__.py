"""Whether findings are true, whether their advice helps, and which measures predict accuracy."""

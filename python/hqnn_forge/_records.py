"""What the result classes share."""

import dataclasses
from typing import Any


def scalar_fields(result: Any) -> dict[str, Any]:
    """The fields of a dataclass that take part in comparison, which leaves out its tensors."""
    return {f.name: getattr(result, f.name) for f in dataclasses.fields(result) if f.compare}

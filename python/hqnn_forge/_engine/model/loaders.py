"""The rows of a `DataLoader`, read without a draw from the global generator."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from hqnn_forge._checks import check_fits_in_memory, to_numpy


def unpacked(name: str, data: Any) -> tuple[Any, Any]:
    """The inputs and the targets, or None, of a loader. Other data is returned as it is.

    A loader that shuffles gives its rows in the order of the data set.
    """
    if not isinstance(data, DataLoader):
        return data, None
    inputs: list[Tensor] = []
    targets: list[Any] = []
    for batch in _in_order(data):
        first, *rest = batch if isinstance(batch, list | tuple) else [batch]
        if not isinstance(first, Tensor):
            raise TypeError(
                f"each batch of {name} must be a tensor, or a sequence that starts with one, "
                f"got {type(first).__name__}"
            )
        if inputs and first.shape[1:] != inputs[0].shape[1:]:
            raise ValueError(
                f"the batches of {name} must have rows of one shape, got "
                f"{tuple(inputs[0].shape[1:])} and {tuple(first.shape[1:])}"
            )
        inputs.append(first)
        targets += to_numpy(rest[0]).tolist() if rest else []
        if len(inputs) == 1 and not isinstance(data.dataset, IterableDataset):
            n_bytes = 3 * first.nbytes * len(data)
            check_fits_in_memory(f"reading {name}", n_bytes, "pass a loader over a Subset")
    if not inputs:
        raise ValueError(f"{name} is a DataLoader without rows")
    rows = torch.cat(inputs)
    return rows, targets if len(targets) == len(rows) else None


def _in_order(loader: DataLoader[Any]) -> DataLoader[Any]:
    generator = torch.Generator().manual_seed(0)
    options: dict[str, Any] = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if loader.batch_size is None and loader.batch_sampler is not None:
        options = {"batch_sampler": loader.batch_sampler}
    elif not isinstance(loader.dataset, IterableDataset):
        sampler: Any = copy.copy(loader.sampler)
        if hasattr(sampler, "generator"):  # as each of torch's random samplers has
            sampler.generator = generator
        indices = list(sampler)
        options["sampler"] = sorted(indices) if hasattr(sampler, "generator") else indices
    return DataLoader(loader.dataset, collate_fn=loader.collate_fn, generator=generator, **options)

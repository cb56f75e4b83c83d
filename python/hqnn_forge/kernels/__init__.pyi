from .alignment import kernel_target_alignment as kernel_target_alignment
from .geometry import geometric_difference as geometric_difference
from .geometry import kernel_concentration as kernel_concentration
from .overlaps import kernel_from_density_matrices as kernel_from_density_matrices
from .overlaps import kernel_from_states as kernel_from_states
from .states import encoded_density_matrices as encoded_density_matrices
from .states import encoded_states as encoded_states
from .states import quantum_kernel_matrix as quantum_kernel_matrix

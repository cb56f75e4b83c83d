from .kernels import kernel_matrix as kernel_matrix

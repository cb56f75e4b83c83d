from .ablation import ablate as ablate
from .ablation_result import Ablation as Ablation
from .contest import kernel_contest as kernel_contest
from .contest_result import KernelContest as KernelContest
from .grid import XorGrid as XorGrid
from .xor import xor_study as xor_study

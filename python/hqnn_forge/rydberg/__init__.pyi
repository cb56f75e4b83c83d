from .feature_map import RydbergFeatureMap as RydbergFeatureMap
from .pulse import PulseEncoding as PulseEncoding
from .register import DEFAULT_C6 as DEFAULT_C6
from .register import MAX_ATOMS as MAX_ATOMS
from .register import AtomRegister as AtomRegister

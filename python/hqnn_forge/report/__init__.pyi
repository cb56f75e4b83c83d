from .comparison import Comparison as Comparison
from .diagnosis import compare as compare
from .diagnosis import diagnose as diagnose
from .result import Report as Report

from .diagnosis import diagnose as diagnose
from .result import Report as Report

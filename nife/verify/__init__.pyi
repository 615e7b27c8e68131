from .comparison import compare as compare
from .kernels import check as check
from .metrics import ulp_distance as ulp_distance

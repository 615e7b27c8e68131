from .arrays.array import Array as Array
from .arrays.engine import OutOfMemoryError as OutOfMemoryError
from .arrays.kernels import Kernel as Kernel
from .arrays.record import Record as Record
from .arrays.workspace import Workspace as Workspace
from .arrays.workspace import open as open

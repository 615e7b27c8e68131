from .array import Array as Array
from .engine import OutOfMemoryError as OutOfMemoryError
from .kernels import Kernel as Kernel
from .record import Record as Record
from .workspace import Workspace as Workspace
from .workspace import open as open

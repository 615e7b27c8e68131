from . import sem as sem
from .dataset import simulate as simulate
from .problem import Material as Material
from .problem import Problem as Problem
from .problem import Source as Source
from .simulation import Simulation as Simulation

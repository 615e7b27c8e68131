from . import sem as sem
from .physics.problem import Material as Material
from .physics.problem import Problem as Problem
from .physics.problem import Source as Source
from .run import simulate as simulate
from .solver.simulation import Simulation as Simulation

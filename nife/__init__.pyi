from . import sem as sem
from .physics.point_source import Source as Source
from .physics.problem import Material as Material
from .physics.problem import Problem as Problem
from .run import simulate as simulate
from .solver.simulation import Simulation as Simulation

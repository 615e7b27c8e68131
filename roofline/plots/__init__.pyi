from .files import save_figures as save_figures
from .files import save_roof_figures as save_roof_figures
from .rooflines import plot as plot

from .bonds import gaussian_bond as gaussian_bond
from .bonds import quadratic_bond as quadratic_bond
from .links import count_link as count_link
from .links import linear_link as linear_link
from .nelson_siegel_curve import nelson_siegel as nelson_siegel
from .short_rate import curve_factors as curve_factors
from .short_rate import gaussian_affine as gaussian_affine
from .short_rate import yield_curve as yield_curve

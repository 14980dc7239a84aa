from .beta_study import beta as beta
from .central_bank_study import central_bank as central_bank
from .demo_study import demo as demo
from .horizons_study import horizons as horizons
from .volatility_study import volatility as volatility
from .yield_curve_study import yield_curve as yield_curve

from . import datasets as datasets
from . import models as models
from . import studies as studies
from . import text as text
from ._base.errors import ConvergenceWarning as ConvergenceWarning
from ._base.errors import DataError as DataError
from ._base.errors import InferenceError as InferenceError
from ._base.errors import LatentzooError as LatentzooError
from ._base.errors import ModelError as ModelError
from .curves import Curves as Curves
from .inference.calendar import at_close as at_close
from .inference.calendar import join as join
from .inference.language.declaration import Diffuse as Diffuse
from .inference.language.declaration import StateSpace as StateSpace
from .inference.language.declaration import Stationary as Stationary
from .inference.language.declaration import Step as Step
from .inference.language.model import Model as Model
from .inference.language.model import model as model
from .inference.likelihood import Likelihood as Likelihood
from .inference.likelihood import loglik as loglik
from .inference.methods import fit as fit
from .inference.results.fit import Fit as Fit
from .inference.results.run import FilterRun as FilterRun
from .inference.results.run import run_filter as run_filter
from .inference.simulation import simulate as simulate

__version__: str

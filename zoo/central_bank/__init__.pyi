from .direction import DirectionalTopics as DirectionalTopics
from .evaluation import evaluate as evaluate
from .events import rate_changes as rate_changes
from .features import DocumentFeatures as DocumentFeatures
from .forest import RateForest as RateForest
from .scoring import scores as scores
from .stances import stance_agreement as stance_agreement

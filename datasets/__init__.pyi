from .documents import read_documents as read_documents
from .factors import read_factors as read_factors
from .factors import with_factors as with_factors
from .returns import read_returns as read_returns
from .series import read_series as read_series
from .yields import read_yields as read_yields

from . import commutator as commutator
from . import oracles as oracles
from . import simulate as simulate
from .api.groups import fit_groups as fit_groups
from .api.groups import fit_windows as fit_windows
from .api.identify import Identifiability as Identifiability
from .api.identify import identifiable as identifiable
from .api.matrix import fit_matrix as fit_matrix
from .api.oracle import fit_oracle as fit_oracle
from .api.processes import fit_chain as fit_chain
from .api.processes import fit_series as fit_series
from .api.samples import fit as fit
from .api.samples import fit_covariance as fit_covariance
from .errors import InputError as InputError
from .estimator import GraphRecovery as GraphRecovery
from .filters import Filter as Filter
from .model import Model as Model
from .recoveries import Recoveries as Recoveries
from .recoveries import load as load
from .result import Diagnostics as Diagnostics
from .result import Recovery as Recovery

__version__: str
from .tables import read_table as read_table

from ._api.auto_estimators import AutoClassifier as AutoClassifier
from ._api.auto_estimators import AutoRegressor as AutoRegressor
from ._api.fit import fit as fit
from ._api.model import Model as Model
from ._api.save_load import load as load
from ._api.save_load import save as save
from ._api.select import select as select
from ._api.selection import Selection as Selection
from ._core.errors import InputError as InputError
from ._features.families.family import Linear as Linear
from ._features.families.kernel import Kernel as Kernel
from ._features.families.mapped import Basis as Basis
from ._features.families.mapped import Gradient as Gradient
from ._features.families.polynomial import Polynomial as Polynomial
from ._features.families.taylor import Taylor as Taylor
from ._models.estimators import TwoLayerRegressor as TwoLayerRegressor
from ._models.estimators import WeightedRegressor as WeightedRegressor
from ._pools.inputs import scan as scan
from ._pools.ranges import Ranges as Ranges
from ._streams.estimators import OnlineClassifier as OnlineClassifier
from ._streams.estimators import OnlineRegressor as OnlineRegressor
from ._streams.stream_sampler import StreamSampler as StreamSampler
from ._study.study import Study as Study

__version__: str

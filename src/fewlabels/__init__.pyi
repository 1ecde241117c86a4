from ._api.auto_estimators import AutoClassifier as AutoClassifier
from ._api.auto_estimators import AutoRegressor as AutoRegressor
from ._api.fit_labels import fit as fit
from ._api.model import Model as Model
from ._api.save_load import load as load
from ._api.save_load import save as save
from ._api.select_rows import select as select
from ._api.selection import Selection as Selection
from ._core.errors import InputError as InputError
from ._features.families.family import Linear as Linear
from ._features.families.gradient import Gradient as Gradient
from ._features.families.kernel import Kernel as Kernel
from ._features.families.mapped import Basis as Basis
from ._features.families.polynomial import Polynomial as Polynomial
from ._features.families.taylor import Taylor as Taylor
from ._models.linear.weighted_regressor import WeightedRegressor as WeightedRegressor
from ._models.network.two_layer_regressor import TwoLayerRegressor as TwoLayerRegressor
from ._online.estimators import OnlineClassifier as OnlineClassifier
from ._online.estimators import OnlineRegressor as OnlineRegressor
from ._online.stream_sampler import StreamSampler as StreamSampler
from ._pools.ranges.ranges import Ranges as Ranges
from ._pools.scan import scan as scan
from ._study.study import Study as Study

__version__: str

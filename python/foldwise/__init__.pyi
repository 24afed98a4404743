from foldwise._elastic_net import ElasticNet as ElasticNet
from foldwise._elastic_net import ElasticNetCV as ElasticNetCV
from foldwise._elastic_net import Lasso as Lasso
from foldwise._elastic_net import LassoCV as LassoCV
from foldwise._generalised import GammaRegressor as GammaRegressor
from foldwise._generalised import PoissonRegressor as PoissonRegressor
from foldwise._inference import Estimates as Estimates
from foldwise._inference import Inference as Inference
from foldwise._kde import KernelDensity as KernelDensity
from foldwise._kmeans import KMeans as KMeans
from foldwise._least_squares import LinearRegression as LinearRegression
from foldwise._least_squares import Ridge as Ridge
from foldwise._least_squares import RidgeCV as RidgeCV
from foldwise._logistic import LogisticRegression as LogisticRegression
from foldwise._logistic_cv import LogisticRegressionCV as LogisticRegressionCV
from foldwise._mixture import GaussianMixture as GaussianMixture
from foldwise._native import set_threads as set_threads
from foldwise._pca import PCA as PCA
from foldwise._preprocessing import PolynomialFeatures as PolynomialFeatures
from foldwise._preprocessing import StandardScaler as StandardScaler

__version__: str

from foldwise._native.boosting import *
from foldwise._native.distributed import *
from foldwise._native.linear import *
from foldwise._native.network import *
from foldwise._native.other_learning import *
from foldwise._native.preprocessing import *
from foldwise._native.structure import *
from foldwise._native.workflow import *

VERSION: str

def set_threads(threads: int | None) -> None: ...

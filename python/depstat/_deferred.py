"""The public names that are imported on first use, since they would double the time of import."""

from ._gwas.api import gwas
from ._gwas.mixed.api import fit_model
from ._gwas.mixed.stored import MixedModel
from ._gwas.result import GwasResult
from ._gwas.sets.result import SetResult
from ._permanova.api import permanova
from ._results.permanova import PermanovaResult

__all__ = [
    "GwasResult",
    "MixedModel",
    "PermanovaResult",
    "SetResult",
    "fit_model",
    "gwas",
    "permanova",
]

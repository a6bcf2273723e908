"""From variables, and any formula, to the columns of each term."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._inference.designs.study import as_columns
from .._inputs.sample import Sample
from .._runtime.extras import require
from .._runtime.options import Array
from .layout import MOST_COLUMNS, indicators
from .model import Term


def check_columns(count: int, subject: str = "the model") -> None:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"{subject} needs {count:,} columns, and the limit is {MOST_COLUMNS:,}; a factor with "
            "so many levels belongs in the strata or the clusters"
        )


def _codes(name: str, sample: Sample) -> tuple[Array, Array]:
    present, codes = np.unique(sample.values[:, 0].astype(np.intp), return_inverse=True)
    if len(present) == len(sample):
        raise ValueError(f"every row has its own value of {name!r}, so it is an ID, not a factor")
    check_columns(len(present) - 1, repr(name))
    return present, codes


def main_effects(variables: Mapping[str, Sample]) -> list[Term]:
    terms = []
    for name, sample in variables.items():
        if sample.levels is None:
            terms.append(Term(name, as_columns(sample).T))
        else:
            present, codes = _codes(name, sample)
            terms.append(Term(name, indicators(codes, np.arange(1, len(present)))))
    check_columns(sum(term.columns.shape[1] for term in terms))
    return terms


def _quoted(text: str, known: Collection[str]) -> str:
    """Puts backticks around names such as body-site and Sepal.Length."""
    odd = [n for n in known if n in text and re.fullmatch(r"[^\W\d]\w*([-. ]\w+)+", n)]
    names = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
    pattern = rf"""`.*?`|'.*?'|".*?"|(?<![\w.])({names})(?![\w.])"""
    return re.sub(pattern, lambda m: f"`{m[1]}`" if m[1] else m[0], text) if odd else text


class Formula:
    """The right side of one, as formulaic reads it. `known` are the names of the columns."""

    def __init__(self, text: object, known: Collection[str]) -> None:
        if not isinstance(text, str):
            raise TypeError(f"formula must be text, such as 'a + b', not {text!r}")
        self._text, self._formulaic = text, require("formulaic", "formula")
        with self._explained():
            self._formula = self._formulaic.Formula(_quoted(text, known))
        if not isinstance(self._formula, self._formulaic.SimpleFormula):
            raise ValueError(
                f"the formula {text!r} must be only a right side, such as 'a + b': the distances "
                "are the response, and strata and clusters have options of their own"
            )
        if not any(term.degree == 0 for term in self._formula):
            raise ValueError(f"the formula {text!r} removes the intercept, which distances need")
        # formulaic's own list of names cuts them at a dot, and misses those inside poly().
        needed: dict[str, None] = {}
        for factor in (factor for term in self._formula for factor in term.factors):
            words = re.findall(r"`(.*?)`|\b(\w+)\b(?![(.]|=[^=])", factor.expr)
            inside = [quoted or word for quoted, word in words if quoted or word in known]
            needed |= dict.fromkeys(
                [factor.expr] if factor.eval_method.value == "lookup" else inside
            )
        if not needed:
            raise ValueError(f"the formula {text!r} names no column")
        self.names = list(needed)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._formulaic.errors.FormulaicError, SyntaxError) as error:
            reason = re.split(r"\n|\. ", str(error))[0]
            raise ValueError(
                f"cannot use the formula {self._text!r}: {reason} (a name with spaces or signs "
                "goes between backticks, and C(x) makes x a factor)"
            ) from error

    def terms(self, variables: Mapping[str, Sample]) -> list[Term]:
        pandas = require("pandas", "formula")
        columns: dict[str, Any] = {}
        for name, sample in variables.items():
            if sample.levels is None:
                columns[name] = as_columns(sample)[0]
            else:
                present, codes = _codes(name, sample)
                labels = [sample.levels[0][k] for k in present]
                columns[name] = pandas.Categorical.from_codes(codes, labels)
        # Sparse, so that too many columns are refused before they fill the memory.
        with self._explained(), np.errstate(all="ignore"):
            matrix = self._formula.get_model_matrix(
                pandas.DataFrame(columns), output="sparse", na_action="ignore", context={}
            )
        check_columns(matrix.shape[1] - 1)
        places = {term: at for term, at in matrix.model_spec.term_indices.items() if term.degree}
        factors = [set(term.factors) for term in places]
        terms = []
        for term, at in places.items():
            name, values = str(term).replace("`", ""), matrix[:, at].toarray().astype(np.float64)
            if not np.isfinite(values).all():
                row = int(np.isfinite(values).all(axis=1).argmin())
                raise ValueError(f"the term {name!r} is not a finite number at row {row}")
            is_contained = any(set(term.factors) < f for f in factors)
            terms.append(Term(name, values, is_contained, term.degree > 1))
        return terms

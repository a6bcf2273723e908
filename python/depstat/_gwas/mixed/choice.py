"""Giving each trait of a scan the mixed model that the options ask for."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import option_name
from ..formats.source import Genotypes
from ..options import ScanOptions
from ..samples.traits import Trait
from ..scanner import Scanner
from .check import inflations


def _where_needed(options: ScanOptions, source: Genotypes, scanner: Scanner) -> list[Trait]:
    traits = list(scanner.traits)
    if len(source.chromosomes) == 1:
        return traits
    if options.sets is not None:
        # A sum over many variants feels an inflation that is too slight for the check to see.
        chosen = dict(enumerate(traits))
    else:
        why = "without a mixed model, a test's inflation would be {:.2f} or more"
        chosen = {
            k: replace(traits[k], notes=[*traits[k].notes, why.format(factor)])
            for k, factor in inflations(source, scanner).items()
        }
    if not chosen:
        return traits
    from .fit import fit_traits
    from .kinship import NoKinshipError

    # If there can be no model, the summary warns of any inflation.
    with suppress(NoKinshipError):
        chromosomes = scanner.settings.chromosomes
        found = fit_traits(source.thinned, [*chosen.values()], chromosomes, options)
        for k, trait in zip(chosen, found, strict=True):
            traits[k] = trait
    return traits


def with_mixed_models(options: ScanOptions, source: Genotypes, scanner: Scanner) -> list[Trait]:
    mixed, traits = options.mixed, scanner.traits
    if not isinstance(mixed, bool) and mixed != "auto":
        raise ValueError(f"mixed must be 'auto', True or False, not {mixed!r}")
    given = [name for name in ("model", "loco") if getattr(options, name) is not None]
    if given[1:] or (given and not mixed):
        other = option_name("loco") if given[1:] else f"{option_name('mixed')} turned off"
        raise ValueError(f"{option_name(given[0])} does not go with {other}")
    if given and list(source.chromosomes) == [""]:
        raise ValueError(f"{given[0]} needs the chromosomes of the matrix's columns")
    if options.loco is not None:
        from .regenie import with_regenie

        return with_regenie(
            Path(options.loco), source.samples, traits, scanner.settings.chromosomes
        )
    if (model := options.model) is not None:
        from .stored import MixedModel, load_model

        if is_path(model):
            stored = load_model(Path(model), [trait.name for trait in traits])
            return stored._applied(source.samples, traits, str(model))
        if not isinstance(model, MixedModel):
            raise TypeError(f"model must be from fit_model, or a file, not {type(model).__name__}")
        return model._applied(source.samples, traits, "the model")
    if mixed is True:
        from .fit import fit_traits

        return fit_traits(source.thinned, traits, scanner.settings.chromosomes, options)
    return _where_needed(options, source, scanner) if mixed else list(traits)

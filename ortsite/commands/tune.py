"""ortsite tune NAME VERSION --inputs BODY.json ..."""

from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from inference.catalogue.callers import OPERATOR
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, Conflict, ServerError
from inference.lifecycle.spool import spool_folder
from inference.operations.ingest.staging import Staged, external_data, staging
from inference.operations.load_check import stored_content
from inference.operations.lookups import (
    check_label,
    check_name,
    find_version,
    get_preset,
    get_version,
)
from inference.operations.names import find_retired
from inference.operations.presets import save_preset
from inference.operations.versions import add_version
from inference.schema.options import Options, resolve
from inference.schema.signature import Signature, Tensors
from inference.tuning.search import ORIGINAL, Result, Search
from inference.wording import quote
from models_app import store
from models_app.models import DEFAULT_PRESET, Origin, Preset, Version
from ortsite.commands.database import migrate

# A smaller gain is within what two runs of the same thing differ by.
WORTH_CHANGING = 1.1
ROW = "{:<17} {:<22} {:>10} {:>8} {:>9} {:>10} {:>9}"


def run(arguments: Namespace) -> None:
    migrate()
    version = get_version(arguments.name, arguments.version)
    _check_names_are_free(version, arguments)
    stored_content(version)  # This host may not have fetched it yet.
    session = version.serving
    preset = session.preset if session else get_preset(DEFAULT_PRESET)
    options = resolve(preset.options if preset else None, session.option if session else {})
    requests = [_read(path, Signature.from_json(version.signature)) for path in arguments.inputs]
    with spool_folder() as folder:
        search = Search(
            version, options.to_json(), requests, folder, arguments.concurrency, arguments.seconds
        )
        results = _try_all(search)
        best_original = _best([each for each in results if each.candidate.form == ORIGINAL])
        best = _best(
            [
                best_original,
                *(each for each in results if each.error.cosine >= arguments.min_cosine),
            ]
        )
        print(f"\nFastest with the model unchanged: {_summary(best_original, results[0])}")
        if best.candidate.form != ORIGINAL:
            print(
                f"Fastest within a cosine of {arguments.min_cosine}: {_summary(best, results[0])}"
            )
        _save(
            arguments, version, best if arguments.save_version else best_original, options, preset
        )


def _check_names_are_free(version: Version, arguments: Namespace) -> None:
    preset, label = arguments.save_preset, arguments.save_version
    if preset and Preset.objects.filter(name=check_name(preset, "a preset's name")).exists():
        raise Conflict(f"the preset {quote(preset)} already exists")
    name = version.model.name
    if label and (find_version(name, check_label(label)) or find_retired(name, label)):
        raise Conflict(f"the version {quote(label)} already exists, or has existed")


def _read(path: Path, signature: Signature) -> Tensors:
    try:
        return SessionsExchange(signature, path.read_bytes()).tensors
    except (OSError, BadRequest) as error:
        raise BadRequest(f"{path}: {getattr(error, 'strerror', error)}") from None


def _try_all(search: Search) -> list[Result]:
    results: list[Result] = []
    print(
        ROW.format(
            "Model", "Settings", "Requests/s", "Speed-up", "Alone, ms", "Max error", "Cosine"
        )
    )
    for candidate in tqdm(search.candidates(), unit="attempt", leave=False, disable=None):
        try:
            results.append(search.attempt(candidate))
        except ServerError as error:
            if not results:
                raise
            tqdm.write(f"{candidate.form:<17} {candidate.settings:<22} skipped: {error}")
            continue
        speed, difference = results[-1].speed, results[-1].error
        figures = (
            f"{speed.rate:,.1f}",
            f"{speed.rate / results[0].speed.rate:.2f}x",
            f"{speed.alone * 1000:.2f}",
            f"{difference.largest:.2g}",
            f"{difference.cosine:.5f}",
        )
        tqdm.write(ROW.format(candidate.form, candidate.settings, *figures))
    return results


def _best(results: list[Result]) -> Result:
    """Returns the first, unless another is clearly faster."""
    fastest = max(results, key=lambda result: result.speed.rate)
    return fastest if fastest.speed.rate > results[0].speed.rate * WORTH_CHANGING else results[0]


def _summary(result: Result, now: Result) -> str:
    gain = result.speed.rate / now.speed.rate
    return f"{result.candidate.form}, {result.candidate.settings} ({gain:.2f}x)"


def _save(
    arguments: Namespace,
    version: Version,
    winner: Result,
    options: Options,
    preset: Preset | None,
) -> None:
    if not arguments.save_preset and not arguments.save_version:
        print("Nothing was changed. --save-preset and --save-version keep a result.")
    if arguments.save_preset:
        chosen = options.overridden(winner.candidate.changes).to_json()
        preset, _ = save_preset(
            OPERATOR, arguments.save_preset, f"Tuned for {version}.", chosen, replace=False
        )
        print(f"Saved the preset {preset}.")
    if arguments.save_version and winner.candidate.form == ORIGINAL:
        print("No version was saved, as no changed model won.")
    elif arguments.save_version:
        with staging() as stage:
            stage.add_path(winner.path)
            for name in _companions(version):
                # The new model lies at the top, and so must what lay beside the old one.
                moved = name.removeprefix(f"{Path(version.entry).parent}/")
                if moved not in stage:
                    stage.add_file(moved, store.local_path(version.digest, name), None)
            staged = Staged(stage.finish(), Origin.UPLOAD, version.stated)
            name, label = version.model.name, arguments.save_version
            added, _ = add_version(OPERATOR, name, label, staged, preset.name if preset else None)
        print(
            f"Saved {added}, with the preset {preset or DEFAULT_PRESET}. No alias points at it yet."
        )


def _companions(version: Version) -> list[str]:
    """Returns its files other than the model and its weights, those beside the model first."""
    weights = external_data(store.local_path(version.digest, version.entry))
    replaced = {version.entry, *(str(Path(version.entry).parent / name) for name in weights)}
    others = [name for name in version.files if name not in replaced]
    return sorted(others, key=lambda name: Path(name).parent != Path(version.entry).parent)

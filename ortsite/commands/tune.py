"""ortsite tune NAME VERSION --inputs FILE ..."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from inference.catalogue.callers import OPERATOR
from inference.errors import BadRequest, Conflict
from inference.lifecycle.spool import spool_folder
from inference.operations.checks.evaluating import Candidate, target_of
from inference.operations.lookups import check_name, get_version
from inference.operations.presets import save_preset
from inference.schema.options import resolve
from inference.tuning.children import Children
from inference.tuning.inputs import Input, check_inputs, read_file
from inference.tuning.saving import check_label_is_free, save_trial
from inference.tuning.search import Search, examples_of
from inference.tuning.trials import ORIGINAL, Figures, Trial
from inference.wording import plural, quote
from models_app.models import Preset, Version
from ortsite.commands.database import migrate

# A smaller gain is within what two runs of the same thing differ by.
WORTH_CHANGING = 1.1
NAMES = "{:<19} {:<20}"
ROW = NAMES + " {:>10} {:>8} {:>9} {:>9} {:>9} {:>8}"
HEADINGS = (
    *("Model", "Settings", "Requests/s", "Speed-up", "Alone, ms"),
    *("Top class", "Max error", "Cosine"),
)

type Results = Sequence[tuple[Trial, Figures]]


def run(arguments: Namespace) -> None:
    migrate()
    version = get_version(arguments.name, arguments.version)
    _check_names_are_free(version, arguments)
    examples = examples_of(version) if arguments.examples or not arguments.inputs else ()
    inputs = check_inputs(chain(*map(_read, arguments.inputs), examples), target_of(version))
    with spool_folder() as folder:
        effort = arguments.concurrency, arguments.seconds
        search = Search(version, inputs, folder, Children(folder), *effort)
        results = _try_all(search)
        unchanged = _best([each for each in results if each[0].form == ORIGINAL])
        close = (each for each in results if is_close(each[1], arguments.min_cosine))
        best = _best([unchanged, *close])
        print(f"\nFastest with the model unchanged: {_summary(*unchanged)}")
        if best[0].form != ORIGINAL:
            print(f"Fastest within a cosine of {arguments.min_cosine}: {_summary(*best)}")
        _save(arguments, version, (best if arguments.save_version else unchanged)[0], search)


def _check_names_are_free(version: Version, arguments: Namespace) -> None:
    preset = arguments.save_preset
    if preset and Preset.objects.filter(name=check_name(preset, "a preset's name")).exists():
        raise Conflict(f"the preset {quote(preset)} already exists")
    if arguments.save_version:
        check_label_is_free(OPERATOR, version, arguments.save_version)


def _read(path: Path) -> Iterator[Input]:
    for file in _visible_files(path) if path.is_dir() else [path]:
        try:
            yield from read_file(file.name, file.read_bytes())
        except OSError as error:
            raise BadRequest(f"{file}: {error.strerror}") from None


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in filter(Path.is_file, sorted(folder.rglob("*"))):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            yield path


def _try_all(search: Search) -> Results:
    calibration, measured = map(len, search.inputs)
    others = f", and calibrating on {calibration} more" if calibration else ""
    print(f"Measuring on {measured} {plural('input', measured)}{others}.\n")
    print(ROW.format(*HEADINGS))
    results = []
    for planned in tqdm(search.plan(), unit="trial", leave=False, disable=None):
        trial = search.attempt(planned)
        if trial.figures:
            results.append((trial, trial.figures))
            tqdm.write(ROW.format(trial.form, trial.settings, *_cells(trial.figures)))
        else:
            tqdm.write(f"{NAMES.format(trial.form, trial.settings)} skipped: {trial.skipped}")
    return results


def _cells(figures: Figures) -> list[str]:
    return [
        f"{figures.requests_per_second:,.1f}",
        f"{figures.speedup:.2f}x",
        f"{figures.alone_ms:.2f}",
        "-" if figures.top_class_percent is None else f"{figures.top_class_percent:.4g}%",
        f"{figures.largest_error:.2g}",
        f"{figures.worst_cosine:.5f}",
    ]


def is_close(figures: Figures, min_cosine: float) -> bool:
    """A classifier's scores can keep their cosine while its answers change, so both must hold."""
    agreeing = 1 if figures.top_class_percent is None else figures.top_class_percent / 100
    return min(figures.worst_cosine, agreeing) >= min_cosine


def _best(results: Results) -> tuple[Trial, Figures]:
    """Returns the first, unless another is clearly faster."""
    fastest = max(results, key=lambda result: result[1].speedup)
    return fastest if fastest[1].speedup > results[0][1].speedup * WORTH_CHANGING else results[0]


def _summary(trial: Trial, figures: Figures) -> str:
    return f"{trial} ({figures.speedup:.2f}x)"


def _save(arguments: Namespace, version: Version, winner: Trial, search: Search) -> None:
    preset = None
    if not arguments.save_preset and not arguments.save_version:
        print("Nothing was changed. --save-preset and --save-version keep a result.")
    if arguments.save_preset:
        served = Candidate.of(version)
        options = resolve(served.preset.options if served.preset else None, served.own)
        chosen = options.overridden(winner.changes).to_json()
        preset, _ = save_preset(
            OPERATOR, arguments.save_preset, f"Tuned for {version}.", chosen, replace=False
        )
        print(f"Saved the preset {preset}.")
    if arguments.save_version and winner.form == ORIGINAL:
        print("No version was saved, as no changed model won.")
    elif arguments.save_version:
        added = save_trial(OPERATOR, version, winner, search.forms, arguments.save_version, preset)
        print(f"Saved {added}, with the preset {added.session.preset}. No alias points at it yet.")

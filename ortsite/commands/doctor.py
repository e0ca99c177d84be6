"""ortsite doctor"""

import platform
import tempfile
from argparse import Namespace
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, connection

from inference import VERSION
from inference.catalogue import snapshot
from inference.catalogue.loading import limits
from inference.engine.cuda.memory import used_memory
from inference.engine.devices import Gpu, find_cuda
from inference.engine.load_check.checker import LoadChecker
from inference.engine.onnx import runtime
from inference.engine.spec import ModelSpec
from inference.errors import Conflict, LoadFailed, ServerError
from inference.schema.options import Options
from inference.wording import size_text
from models_app import bucket
from ortsite.commands import repository_report
from ortsite.commands.example import write_example


def run(arguments: Namespace) -> None:
    """Fails if the server could not run at all. A GPU may be missing, but not failing."""
    print(f"ortsite {VERSION}, ONNX Runtime {runtime.VERSION}, Python {platform.python_version()}")
    if arguments.model_dir:
        raise SystemExit(0 if repository_report.report() else 1)
    results = [_cpu_works(), _database_works(), _store_works(), _sign_on_works()]
    cuda = find_cuda()
    for index, gpu in enumerate(cuda.gpus):
        state = f"not usable just now: {gpu.problem}" if gpu.problem else "works"
        print(f"cuda:{index}: {state} ({gpu.name}, {size_text(gpu.memory)}, {_taken(gpu)})")
        results.append(not gpu.problem)
    if not cuda.gpus:
        print(f"cuda: not usable: {cuda.problem}")
    print(f"The preset `auto` uses: {'cuda' if cuda.gpus else 'cpu'}")
    print(f"Workers: {limits().processes}. Memory budget: {size_text(limits().memory_budget)}")
    print(f"Data folder: {settings.DATA_DIR}")
    if not all(results):
        raise SystemExit(1)


def _taken(gpu: Gpu) -> str:
    used = used_memory(gpu)
    return "NVML does not measure it" if used is None else f"{size_text(used)} in use"


def _cpu_works() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        spec = ModelSpec("example", write_example(Path(folder)), Options(), None)
        try:
            LoadChecker(Path(folder), settings.LOAD_TIMEOUT, 0).run(spec)
        except LoadFailed as error:
            print(f"cpu: not usable: {error}")
            return False
    print(f"cpu: works ({limits().cpus} usable CPUs)")
    return True


def _database_works() -> bool:
    try:
        snapshot.check_database()
        connection.ensure_connection()
    except (OperationalError, Conflict) as error:
        print(f"database: not usable: {error}")
        return False
    print(f"database: works ({connection.display_name})")
    return True


def _store_works() -> bool:
    if settings.STORE:
        try:
            count = len(bucket.contents())
        except bucket.BucketError as error:
            print(f"store: not usable: {error}")
            return False
        print(f"store: answers ({settings.STORE}, with the files of {count} versions)")
    return True


def _sign_on_works() -> bool:
    if settings.SIGN_ON:
        from inference.admin.sign_on.provider import Provider  # Its libraries take a while.

        try:
            is_tried = Provider(settings.SIGN_ON).check()
        except ServerError as error:
            print(f"single sign-on: not usable: {error}")
            return False
        doubt = "" if is_tried else ", but only a login can try the client's id and secret"
        print(f"single sign-on: answers ({settings.SIGN_ON.issuer}){doubt}")
    return True

"""ortsite compare, promote and rollback"""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from inference.errors import Conflict, ServerError
from inference.schema.notes import side_by_side
from inference.wording import plural
from ortsite.client.base import model_path
from ortsite.client.connecting import connect
from ortsite.client.output import report, table

CHECK_FAILED = 3  # an exit status of its own, so that a job can tell a worse model from a fault


def compare(arguments: Namespace) -> None:
    name, client = arguments.name, connect(arguments)
    sides = {"a": {"version": arguments.against}, "b": {"version": arguments.version}}
    result = client.call("POST", model_path(name, "compare"), sides | {"allow_no_examples": True})
    a, b = result["a"], result["b"]
    head = ("", f"{name}/{a['version']}", f"{name}/{b['version']}", "")
    rows: list[tuple[str, ...]] = [*side_by_side(a, b)]
    if result["a_ms"] is not None:
        rows.append(("median ms", f"{result['a_ms']:.3g}", f"{result['b_ms']:.3g}", ""))
    report(arguments, result, *table(head, *rows), *_on_examples(name, result))


def _on_examples(name: str, result: Any) -> Iterator[str]:
    examples = result["examples"]
    if not examples:
        yield f"{name} has no examples, so the answers were not compared"
    elif ran := len(examples) - result["failed"]:
        said = f"the largest difference is {float(result['largest_difference']):.4g}"
        if (agree := result["labels_agree_percent"]) is not None:
            said += f", and {agree:.4g}% of the labels agree"
        yield f"On {ran} {plural('example', ran)}, {said}"
    yield from (f"{each['example']} failed: {each['error']}" for each in examples if each["error"])


def promote(arguments: Namespace) -> None:
    client, path = connect(arguments), model_path(arguments.name, "aliases", arguments.alias)
    move = {"version": arguments.version, "override": arguments.override, **_condition(arguments)}
    if arguments.dry_run:
        _report_checks(arguments, client.call("POST", f"{path}/check", move))
        return
    try:
        alias = client.call("PUT", path, move)
    except ServerError as error:
        # A refusal is one sentence. The dry run gives its differences one by one.
        if error.status == Conflict.status:
            verdict = client.call("POST", f"{path}/check", move)
            if not verdict["allowed"]:
                _report_checks(arguments, verdict)
        raise
    _report_alias(arguments, alias)


def _report_checks(arguments: Namespace, verdict: Any) -> None:
    lines, blocking = [], []
    for each in verdict["checks"]:
        is_overridden = each["check"] in arguments.override
        state = "passed" if each["passed"] else "overridden" if is_overridden else "FAILED"
        lines.append(f"{each['check']}: {state}, as {each['summary']}")
        lines += [f"  - {difference}" for difference in each["differences"]]
        if state == "FAILED":
            blocking.append(f"--override {each['check']}")
    name = f"{arguments.name}/{arguments.alias}"
    if verdict["allowed"]:
        lines.append(f"{name} could move to version {arguments.version}")
    else:
        lines.append(f"{name} has not moved. To go ahead, add {' '.join(dict.fromkeys(blocking))}")
    report(arguments, verdict, *lines)
    if not verdict["allowed"]:
        raise SystemExit(CHECK_FAILED)


def roll_back(arguments: Namespace) -> None:
    path = model_path(arguments.name, "aliases", arguments.alias, "rollback")
    _report_alias(arguments, connect(arguments).call("POST", path, _condition(arguments)))


def _condition(arguments: Namespace) -> dict[str, str]:
    return {} if arguments.if_version is None else {"if_version": arguments.if_version}


def _report_alias(arguments: Namespace, alias: Any) -> None:
    line = f"{alias['model']}/{alias['alias']} is at version {alias['version']}"
    if alias["previous"]:
        line += f", and would roll back to {alias['previous']}"
    report(arguments, alias, line)

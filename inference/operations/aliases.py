"""Moves, rolls back and deletes aliases."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Self

from inference.catalogue.callers import Caller
from inference.errors import BadRequest, Conflict, NotFound
from inference.operations.changes import RACE, changing, record
from inference.operations.checks import gates
from inference.operations.checks.gates import Finding
from inference.operations.lookups import check_name, find_default, get_model, get_version
from inference.operations.names import check_alias_may_take, retire
from inference.operations.preconditions import fingerprint
from inference.operations.retention import prune
from inference.schema.option_kinds import Number
from inference.wording import quote
from models_app.models import LATEST, PRODUCTION, Alias, Scope, Version, random_id

PERCENT = Number("Of the alias's requests.", 0.001, 100)


@dataclass(frozen=True)
class Share:
    version: str
    percent: float


@dataclass(frozen=True)
class Move:
    version: str
    split: Share | None = None
    shadow: Share | None = None
    if_version: str | None = None  # Move only if the alias is still there.
    override: Collection[str] = ()  # of gates.GATES, or the tokens of single findings


@dataclass(frozen=True)
class Destination:
    """Where an alias sends its requests. The fields are those of its record."""

    version: Version
    split: Version | None = None
    split_percent: float = 0
    shadow: Version | None = None
    shadow_percent: float = 0

    @classmethod
    def of(cls, alias: Alias) -> Self:
        return cls(
            alias.version, alias.split, alias.split_percent, alias.shadow, alias.shadow_percent
        )

    @property
    def versions(self) -> list[Version]:
        return [each for each in (self.version, self.split, self.shadow) if each]

    @property
    def split_share(self) -> Share | None:
        return Share(self.split.label, self.split_percent) if self.split else None

    @property
    def shadow_share(self) -> Share | None:
        return Share(self.shadow.label, self.shadow_percent) if self.shadow else None


@dataclass(frozen=True)
class Plan:
    """A move, with the records that it names."""

    name: str
    alias: Alias | None  # as it is now
    current: Version | None  # the version that the name's callers get now
    destination: Destination

    def evidence(self) -> object:
        versions = [self.current, *self.destination.versions]
        checked = [gates.evidence(each) for each in versions if each]
        return self.alias and describe(self.alias), checked

    def token(self, finding: Finding) -> str:
        """Stands for this finding about this very move, so that its override covers no other."""
        share = self.destination.split_percent
        return fingerprint(finding.check, finding.version, finding.summary, self.evidence(), share)


class Refused(Conflict):
    def __init__(self, findings: list[Finding], failed: dict[str, Finding]) -> None:
        """`failed` has the overridden findings too, and each by its token."""
        self.failed = failed
        reasons = map(str, findings)
        names = ", ".join(dict.fromkeys(f'"{each.check}"' for each in findings))
        super().__init__(
            f'the alias has not moved. {" ".join(reasons)} To go ahead, send "override": [{names}]'
        )


def describe(alias: Alias) -> dict[str, object]:
    destination = Destination.of(alias)
    split, shadow = destination.split_share, destination.shadow_share
    return {
        "version": alias.version.label,
        "split": split and asdict(split),
        "shadow": shadow and asdict(shadow),
    }


def check_move(actor: Caller, model: str, name: str, move: Move) -> list[Finding]:
    """Returns what the checks find, and moves nothing. Raises if no override would help."""
    actor.require(Scope.UPLOAD, model)
    return _check(_read(model, name, move))


def move_alias(actor: Caller, model: str, name: str, move: Move) -> Alias:
    actor.require(Scope.MANAGE, model)
    plan = _read(model, name, move)
    evidence = plan.evidence()
    tokens = {plan.token(each): each for each in _check(plan) if not each.passed}
    failed = list(tokens.values())
    if blocking := [
        each for token, each in tokens.items() if {token, each.check}.isdisjoint(move.override)
    ]:
        raise Refused(blocking, tokens)
    with changing():
        if _read(model, name, move).evidence() != evidence:
            raise Conflict(f"{model}/{name}, or an example or version that was checked, {RACE}")
        moved = point_alias(actor, name, plan.destination, overridden=failed)
    prune(actor, model)
    return moved


def roll_back(actor: Caller, model: str, name: str, if_version: str | None = None) -> Alias:
    """Moves to the previous version with no check, as that has had this alias's traffic before."""
    actor.require(Scope.MANAGE, model)
    with changing():
        alias = get_alias(model, name)
        _check_condition(alias, if_version)
        if alias.previous is None and alias.split:
            return point_alias(actor, name, Destination(alias.version), "roll back alias")
        if alias.previous is None:
            raise Conflict(f"{alias} has no previous version to go back to")
        gates.check_loads(alias.previous)
        return point_alias(actor, name, Destination(alias.previous), "roll back alias")


def point_alias(
    actor: Caller,
    name: str,
    destination: Destination,
    action: str = "move alias",
    overridden: Sequence[Finding] = (),
) -> Alias:
    """Call this within a change."""
    version = destination.version
    known = version.model.aliases.filter(name=name).first()
    fields = dict(vars(destination))
    if known and known.version != version:
        fields["previous"] = known.version
    if known and (known.version, known.shadow) != (version, destination.shadow):
        fields["counter_id"] = random_id()
    alias, _ = Alias.objects.update_or_create(model=version.model, name=name, defaults=fields)
    version.model.retired_names.filter(name=name).delete()
    before, after = known and describe(known), describe(alias)
    if before != after:
        if overridden:
            after["overridden"] = [f"{each.check}: {each.summary}" for each in overridden]
            after["findings"] = [_for_the_record(each) for each in overridden]
        record(actor, action, alias, before, after)
    return alias


def _for_the_record(finding: Finding) -> dict[str, object]:
    """An example's difference may quote its values, so only the example's name is kept."""
    differences = finding.differences
    if finding.check in ("examples", "pipelines"):
        differences = [line.partition(": ")[0] for line in differences]
    return {"check": finding.check, "version": finding.version, "differences": differences}


def _read(model: str, name: str, move: Move) -> Plan:
    if check_name(name, "an alias") == LATEST:
        raise BadRequest(f"'{LATEST}' always means the latest version, so it cannot be an alias")
    main = get_version(model, move.version)
    check_alias_may_take(model, name)
    destination = Destination(
        main, *_read_share(main, move.split, "split"), *_read_share(main, move.shadow, "shadow")
    )
    alias = main.model.aliases.filter(name=name).first()
    _check_condition(alias, move.if_version)
    if alias:
        return Plan(name, alias, alias.version, destination)
    return Plan(name, None, find_default(model) if name == PRODUCTION else None, destination)


def _read_share(main: Version, share: Share | None, role: str) -> tuple[Version | None, float]:
    if share is None:
        return None, 0
    version = get_version(main.model.name, share.version)
    percent = PERCENT.clean(share.percent, f"the {role}'s percent")
    if version == main:
        raise BadRequest(f"the {role} must go to another version than the alias's own")
    return version, percent


def _check_condition(alias: Alias | None, if_version: str | None) -> None:
    now = alias.version.label if alias else None
    if if_version is not None and now != if_version:
        state = f"is at version {quote(now)}" if now else "does not exist"
        raise Conflict(
            f"the alias has not moved: it {state}, and not at {quote(if_version)} as expected"
        )


def _check(plan: Plan) -> list[Finding]:
    """Only a version that would get more traffic, or share it with another, is checked."""
    alias, destination = plan.alias, plan.destination
    main, split, found = destination.version, destination.split, []
    for version in destination.versions:
        gates.check_loads(version)
    if alias is None or alias.version != main:
        found += gates.findings(main, None if plan.current == main else plan.current)
        if plan.current and plan.current != main:
            found += gates.for_followers(main, plan.name, plan.current)
    is_unchanged = (
        alias
        and (alias.version, alias.split) == (main, split)
        and alias.split_percent >= destination.split_percent
    )
    if split and not is_unchanged and split != plan.current:
        found += gates.findings(split, main)
    return found


def get_alias(model: str, name: str) -> Alias:
    alias = get_model(model).aliases.filter(name=check_name(name, "an alias")).first()
    if alias is None:
        raise NotFound(f"{quote(model)} has no alias {quote(name)}")
    return alias


def delete_alias(actor: Caller, model: str, name: str) -> None:
    actor.require(Scope.MANAGE, model)
    with changing():
        remove_alias(actor, get_alias(model, name))


def remove_alias(actor: Caller, alias: Alias) -> None:
    """Call this within a change."""
    record(actor, "delete alias", alias, describe(alias))
    retire(alias)
    alias.delete()

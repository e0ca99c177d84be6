"""What a config's `dynamic_batching` says about a model's queue."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from inference.schema.triton.messages import StoredConfig, config_of, enum_name


@dataclass(frozen=True)
class LevelPolicy:
    """The limits of the requests that wait at one priority level. For each number, 0 is none."""

    timeout: float = 0  # in seconds
    delays: bool = False  # A request that is past it goes to the back, and is not refused.
    allows_override: bool = False
    size: int = 0

    @classmethod
    def of(cls, policy: Any) -> Self:
        return cls(
            policy.default_timeout_microseconds / 1e6,
            enum_name(policy, "timeout_action") == "DELAY",
            policy.allow_timeout_override,
            policy.max_queue_size,
        )

    def timeout_for(self, asked: float | None) -> float:
        """A request may shorten the timeout, and never lengthen it."""
        if asked and self.allows_override:
            return min(asked, self.timeout or asked)
        return self.timeout


@dataclass(frozen=True)
class QueuePolicy:
    levels: int
    default_level: int
    default: LevelPolicy | None
    by_level: Mapping[int, LevelPolicy]

    @classmethod
    def of(cls, stored: StoredConfig | None) -> Self | None:
        """Returns None unless the config has priority levels or a queue policy."""
        if not stored or "dynamic_batching" not in stored:
            return None
        batching = config_of(stored).dynamic_batching
        has_default = batching.HasField("default_queue_policy")
        if not (batching.priority_levels or has_default):
            return None
        policies = batching.priority_queue_policy if batching.priority_levels else {}
        return cls(
            batching.priority_levels,
            batching.default_priority_level if batching.priority_levels else 0,
            LevelPolicy.of(batching.default_queue_policy) if has_default else None,
            {level: LevelPolicy.of(policy) for level, policy in policies.items()},
        )

    def level_of(self, priority: int) -> int:
        return priority if 0 < priority <= self.levels else self.default_level

    def policy_of(self, priority: int) -> LevelPolicy | None:
        return self.by_level.get(self.level_of(priority), self.default)


def preferred_sizes(stored: StoredConfig) -> frozenset[int]:
    return frozenset(stored.get("dynamic_batching", {}).get("preferred_batch_size", ()))

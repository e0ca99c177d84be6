"""What a version's page shows of a pipeline's steps."""

from dataclasses import dataclass, field

from inference.admin.pipelines import drawing
from inference.catalogue.served_version import ServedVersion
from inference.monitoring.cluster_status import ClusterStatus
from inference.operations.ingest.pipeline_file import as_file
from inference.schema.pipelines.definition import Definition, StepDefinition
from inference.system.counters import LATENCIES, Column, Counts, percentile


@dataclass(frozen=True)
class Timing:
    """One step's calls since the pipeline was served. The times are in seconds."""

    calls: int = 0
    errors: int = 0
    queued: float | None = None  # This and the next are means.
    running: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, row: Counts) -> Timing:
        done, errors = int(row[Column.SUCCESSES]), int(row[Column.FAILURES])
        if not done:
            return cls(errors, errors)
        queued, running = (
            float(row[at]) / done / 1e9 for at in (Column.QUEUE_NS, Column.COMPUTE_NS)
        )
        return cls(done + errors, errors, queued, running, percentile(row[LATENCIES], 0.99))

    @property
    def mean(self) -> float:
        return (self.queued or 0) + (self.running or 0)


@dataclass
class ShownStep:
    number: int
    stated: StepDefinition
    corner: tuple[int, int]
    served: ServedVersion | None = None
    timing: Timing = field(default_factory=Timing)
    bar: int = 0  # in pixels, for its time beside the slowest step's

    @property
    def follows(self) -> str:
        """Returns the name that it follows, or "" if it is pinned to a label."""
        name = self.stated.get("version", "the default")
        return "" if self.served and self.served.label == name else name


def steps_context(definition: Definition, served: ServedVersion | None) -> dict[str, object]:
    drawn = drawing.draw(definition)
    steps = [
        ShownStep(at + 1, stated, drawn.corners[at])
        for at, stated in enumerate(definition["steps"])
    ]
    if served:
        totals = ClusterStatus().totals()
        for step, found, counter_id in zip(
            steps, served.found, served.step_counter_ids, strict=False
        ):
            step.served, step.timing = found, Timing.of(totals[counter_id])
    if slowest := max(step.timing.mean for step in steps):
        for step in steps:
            step.bar = round((drawing.WIDTH - 20) * step.timing.mean / slowest)
    ends = [
        (side, drawn.corners[side], [port["name"] for port in ports])
        for side, ports in (
            (drawing.INPUTS, definition["inputs"]),
            (drawing.OUTPUTS, definition["outputs"]),
        )
    ]
    return {
        "drawing": drawn,
        "box": {"width": drawing.WIDTH, "height": drawing.HEIGHT},
        "steps": steps,
        "ends": ends,
        "definition": as_file(definition).decode(),
    }

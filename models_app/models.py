"""The records. Change them through `inference.operations`, which checks, records and publishes."""

import secrets

from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

LONGEST_NAME = 128
NAME = r"[A-Za-z0-9_-][A-Za-z0-9_.-]*"
NAME_RULE = "letters, digits, '_', '-' and '.', not starting with a dot"
validate_name = RegexValidator(rf"\A{NAME}\Z", f"Use {NAME_RULE}.")

DEFAULT_PRESET = "auto"
PRODUCTION = "production"
LATEST = "latest"
DEFAULT_TOLERANCE = 1e-3
UNCHECKED = "it has not been checked yet"


def random_id() -> int:
    return secrets.randbits(62) + 1


class Model(models.Model):
    name = models.CharField(max_length=LONGEST_NAME, unique=True, validators=[validate_name])
    description = models.TextField(blank=True)
    min_pass_percent = models.FloatField(
        "examples that must pass, %",
        default=95,
        help_text="An alias moves only to a version that passes this share of the examples.",
    )
    keep_versions = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="Delete all but this many of the newest versions. Those that an alias names, "
        "or would roll back to, are always kept. Empty keeps all.",
    )
    # This changes with the examples, so that a check can tell whether it ran on the current ones.
    examples_revision = models.BigIntegerField(default=0, db_default=0, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Origin(models.TextChoices):
    UPLOAD = "upload", "Uploaded"
    COMMAND = "command", "Command line"
    FOLDER = "folder", "Model folder"
    PATH = "path", "A path in a create call"
    POSTED = "posted", "Sent with a create or load call"


# onnxruntime-server's clients destroy and create their sessions, whatever aliases there are.
SESSION_ORIGINS = (Origin.FOLDER, Origin.PATH, Origin.POSTED)


class Version(models.Model):
    model = models.ForeignKey(Model, models.PROTECT, related_name="versions")
    label = models.CharField("version", max_length=LONGEST_NAME)
    digest = models.CharField(max_length=64, db_index=True)
    entry = models.TextField("model file")  # its path within the content's folder
    files = models.JSONField(default=list)
    size = models.BigIntegerField()
    origin = models.CharField(max_length=16, choices=Origin)
    source = models.TextField(
        blank=True, default="", db_default="", help_text="Its commit and file on Hugging Face."
    )
    # Its notes, which say what it is and how it did, and change nothing that it answers.
    description = models.TextField(blank=True, default="", db_default="")
    tags = models.JSONField(blank=True, default=dict, db_default={})
    metrics = models.JSONField(blank=True, default=dict, db_default={})
    signature = models.JSONField()
    producer = models.TextField(blank=True)
    opsets = models.JSONField(default=dict)
    operators = models.JSONField(default=dict)
    metadata = models.JSONField(default=dict)
    triton_config = models.JSONField(default=dict)  # what we use of its config.pbtxt
    pipeline = models.JSONField(null=True, blank=True)  # its definition, if it is a pipeline
    # How it takes text and images: what its user has stated, and that over what its files say.
    stated = models.JSONField(default=dict)
    adapters = models.JSONField(default=dict)
    # Why the graph does not prove that requests can be merged. It is empty if the graph does.
    unproved_because = models.TextField(blank=True, default=UNCHECKED, db_default=UNCHECKED)
    # The edition of the rules that gave `adapters` and `unproved_because`. See RULES_EDITION.
    rules_edition = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    # The preset and options of the session that Triton's unload ended, for its load to restore.
    unloaded_session = models.JSONField(null=True, blank=True)
    # The session that ended last, however it did: its settings, `counter_id` and `ended_at`.
    last_session = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["id"]
        permissions = [("run_version", "Can run versions, in the playground and in comparisons")]
        constraints = [
            models.UniqueConstraint(fields=["model", "label"], name="one_version_a_label")
        ]

    def __str__(self) -> str:
        return f"{self.model.name}/{self.label}"

    @property
    def serving(self) -> Session | None:
        """Returns its session, if it has one. Django's own `session` raises if it has not."""
        return getattr(self, "session", None)


class RetiredName(models.Model):
    """The label of a deleted version, or the name of a deleted alias. Callers may still use it."""

    model = models.ForeignKey(Model, models.CASCADE, related_name="retired_names")
    name = models.CharField(max_length=LONGEST_NAME)
    digest = models.CharField(max_length=64, blank=True)  # An alias has none.
    origin = models.CharField(max_length=16, choices=Origin, blank=True)  # It may not be known.

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["model", "name"], name="one_retirement_a_name")
        ]

    def __str__(self) -> str:
        return f"{self.model.name}/{self.name}"


class StorePlace(models.Model):
    """Where content goes in the bucket, once it has been deleted from there.

    Each deletion gives it a new place, so a delete that arrives late can hit only the old one.
    """

    digest = models.CharField(max_length=64, primary_key=True)
    number = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.digest}.{self.number}"


class Preset(models.Model):
    name = models.CharField(max_length=LONGEST_NAME, unique=True, validators=[validate_name])
    description = models.TextField(blank=True)
    options = models.JSONField(default=dict)  # checked against the engine's table of options

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Session(models.Model):
    """This version is served."""

    version = models.OneToOneField(Version, models.PROTECT, related_name="session")
    preset = models.ForeignKey(
        Preset, models.PROTECT, null=True, blank=True, related_name="sessions"
    )
    option = models.JSONField(default=dict)  # the session's own, as in a create request
    # The load check found these. Options can make the signature narrower than the version's.
    signature = models.JSONField()
    provider_options = models.JSONField(default=dict)
    unmerged_because = models.TextField(blank=True)
    # Counters are kept outside the database, and must not pass to another session with this id.
    counter_id = models.BigIntegerField(default=random_id, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return str(self.version)


class Alias(models.Model):
    model = models.ForeignKey(Model, models.PROTECT, related_name="aliases")
    name = models.CharField(max_length=LONGEST_NAME, validators=[validate_name])
    version = models.ForeignKey(Version, models.PROTECT, related_name="aliases")
    # Where a rollback goes.
    previous = models.ForeignKey(Version, models.SET_NULL, null=True, blank=True, related_name="+")
    split = models.ForeignKey(Version, models.PROTECT, null=True, blank=True, related_name="splits")
    split_percent = models.FloatField(default=0)
    shadow = models.ForeignKey(
        Version, models.PROTECT, null=True, blank=True, related_name="shadows"
    )
    shadow_percent = models.FloatField(default=0)
    # Of the shadow's counters, which start afresh when either of the versions changes.
    counter_id = models.BigIntegerField(default=random_id, editable=False)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "aliases"
        constraints = [models.UniqueConstraint(fields=["model", "name"], name="one_alias_a_name")]

    def __str__(self) -> str:
        return f"{self.model.name}/{self.name}"


class Check(models.TextChoices):
    LABEL = "label", "The label or top class agrees, row by row"
    EXACT = "exact", "Every value is the same"
    TOLERANCE = "tolerance", "Every number is within the tolerance"


class Example(models.Model):
    """A request and its right answer."""

    model = models.ForeignKey(Model, models.PROTECT, related_name="examples")
    name = models.CharField(max_length=LONGEST_NAME, validators=[validate_name])
    task = models.CharField(max_length=24, blank=True, default="", db_default="")  # or tensors
    # JSON text, as the sessions API or the task has it. Postgres's own JSON cannot hold a NUL.
    inputs = models.TextField()
    outputs = models.TextField(help_text="Only the outputs that are here are checked.")
    rule = models.CharField("check", max_length=16, choices=Check, default=Check.LABEL)
    tolerance = models.FloatField(
        default=DEFAULT_TOLERANCE, help_text="The largest absolute difference."
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["model", "name"], name="one_example_a_name")]

    def __str__(self) -> str:
        return f"{self.model.name}/{self.name}"


class JobState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"  # for traffic
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Optimisation(models.Model):
    """A background search for faster settings and forms of a version, and what it has found."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="optimisations")
    digest = models.CharField(max_length=64)  # A label from the command line can get other content.
    runtime = models.TextField(blank=True)  # ONNX Runtime's version, whose tools make the forms
    concurrency = models.PositiveIntegerField()
    seconds = models.FloatField()
    state = models.CharField(max_length=16, choices=JobState, default=JobState.WAITING)
    step = models.TextField(blank=True)  # what it is doing now
    error = models.TextField(blank=True)
    holder = models.BigIntegerField(default=0)  # Only the runner that has this number may write.
    trials = models.JSONField(default=list)
    # From calibration, as JSON text. With these, the static model is made again with no inputs.
    ranges = models.TextField(default="{}")
    calibration_inputs = models.PositiveIntegerField(default=0)
    measured_inputs = models.PositiveIntegerField(default=0)
    started_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    finished_at = models.DateTimeField(null=True, blank=True, db_index=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"optimisation {self.pk}"


class OptimisationInput(models.Model):
    """A user's request, which is kept only until its job has ended."""

    job = models.ForeignKey(Optimisation, models.CASCADE, related_name="inputs")
    name = models.TextField()
    kind = models.CharField(max_length=32)
    body = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Usage(models.Model):
    """One minute of one version's requests, or with no version, of all."""

    version = models.ForeignKey(Version, models.CASCADE, null=True, related_name="+")
    minute = models.DateTimeField(db_index=True)
    requests = models.BigIntegerField(default=0)
    errors = models.BigIntegerField(default=0)
    latencies = models.JSONField(default=list)  # the counts of the engine's latency buckets

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["version", "minute"])]

    def __str__(self) -> str:
        return f"{self.version or 'all'} at {self.minute}"


class Host(models.Model):
    """What one running server last said of itself, for the others' admin pages."""

    id = models.BigIntegerField(primary_key=True)
    name = models.TextField()
    # JSON text. It quotes errors, and Postgres's own JSON cannot hold a NUL.
    report = models.TextField()
    seen_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Scope(models.TextChoices):
    """Each includes those before it."""

    READ = "read", "read: list and describe"
    INFER = "infer", "infer: also run models"
    UPLOAD = "upload", "upload: also add versions"
    MANAGE = "manage", "manage: everything"


class ApiKey(models.Model):
    name = models.CharField(max_length=LONGEST_NAME)
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    scope = models.CharField(max_length=16, choices=Scope, default=Scope.INFER)
    # Names and not foreign keys: a key may be for a model to come. Empty means all.
    allowed_models = models.JSONField(default=list, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    requests_per_minute = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="The most inferences in any 60 seconds, on each host. Empty means no limit.",
    )
    max_concurrent = models.PositiveIntegerField(
        "calls at once",
        null=True,
        blank=True,
        help_text="The most inferences under way at once, on each host. Empty means no limit.",
    )
    last_used_at = models.DateTimeField(null=True, blank=True, editable=False)
    revoked_at = models.DateTimeField(null=True, blank=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["id"]
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix})"


class KeyUsage(models.Model):
    """One minute of one key's inferences."""

    key = models.ForeignKey(ApiKey, models.CASCADE, related_name="+", db_index=False)
    minute = models.DateTimeField(db_index=True)
    requests = models.BigIntegerField(default=0)  # These include the errors and the refusals.
    errors = models.BigIntegerField(default=0)
    refusals = models.BigIntegerField(default=0)  # for being past the key's limits

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["key", "minute"])]

    def __str__(self) -> str:
        return f"{self.key} at {self.minute}"


class Identity(models.Model):
    """Who a user is to the provider of single sign-on. Names and addresses can change hands."""

    user = models.OneToOneField("auth.User", models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)

    class Meta:
        default_permissions = ()
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Change(models.Model):
    """Names are kept as text, so that the record outlives what it is about."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    action = models.CharField(max_length=64)
    target = models.TextField()
    before = models.JSONField(null=True, blank=True)
    after = models.JSONField(null=True, blank=True)
    # The press of a button in the admin that made it, by which a second press is known.
    submission = models.BigIntegerField(null=True, editable=False, db_index=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.action} {self.target}"


class Revision(models.Model):
    """One row. Every change locks and replaces it, so changes happen one at a time."""

    # Random and not a count, so that a restored backup is never mistaken for the state it replaced.
    token = models.BigIntegerField(default=random_id)
    # This never changes, so a data folder knows its database at any address.
    database_id = models.BigIntegerField(default=random_id)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.token:x}"

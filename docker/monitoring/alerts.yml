# See docs/watching.md. After a change, run `promtool test rules alerts-test.yml`.
groups:
  - name: ortsite
    rules:
      - alert: OrtsiteDown
        expr: up{job=~".*ortsite.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."

      - alert: OrtsiteNotScraped
        expr: absent(up{job=~".*ortsite.*"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No job with ortsite in its name has a target.

      - alert: OrtsiteServerErrors
        expr: |
          sum by (job, model, version) (rate(ortsite_requests_total{status="500"}[5m]))
            / sum by (job, model, version) (rate(ortsite_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of
            {{ with $labels.model }}the calls to {{ . }}/{{ $labels.version }}{{ else }}the calls
            that reach no version{{ end }} fail with 500. See the recent errors in the admin, and the log.

      - alert: OrtsiteCallsNotServed
        expr: |
          sum by (job, model, version) (rate(ortsite_requests_total{status=~"503|504"}[5m]))
            / sum by (job, model, version) (rate(ortsite_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of
            {{ with $labels.model }}the calls to {{ . }}/{{ $labels.version }}{{ else }}the calls
            that reach no version{{ end }} get 503 or 504. See the recent errors in the admin.

      - alert: OrtsiteLongQueue
        expr: |
          sum by (job, model, version) (rate(ortsite_queue_seconds_total[5m]))
            / sum by (job, model, version) (rate(ortsite_request_seconds_count[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            Calls to {{ $labels.model }}/{{ $labels.version }} wait {{ $value | humanizeDuration }} on
            average. Add cores or hosts, or optimise the model.

      # A version that has never answered has no series until its first failure, which `increase`
      # cannot see. The second part finds a series that is new on a host that is not.
      - alert: OrtsiteLoadFailed
        expr: |
          increase(ortsite_load_failures_total[15m]) > 0
          or (
            (ortsite_load_failures_total > 0 unless ortsite_load_failures_total offset 15m)
            and on (job, instance) ortsite_workers offset 15m
          )
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.model }}/{{ $labels.version }} has failed to load on {{ $labels.instance }}. Its
            page in the admin says why.

      - alert: OrtsiteModelsDoNotFit
        expr: |
          sum by (job, instance) (rate(ortsite_evictions_total[10m])) * 60
            / on (job, instance) ortsite_workers > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Each worker on {{ $labels.instance }} unloads more than one model a minute. Give it more
            memory, or serve fewer versions.

      - alert: OrtsiteDatabaseUnreachable
        expr: ortsite_database_age_seconds > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.instance }} cannot confirm changes with its database. It still serves, but may
            miss new releases and revoked keys.

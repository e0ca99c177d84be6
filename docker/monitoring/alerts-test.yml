# Each alert has a case that fires, and a near one that does not. A sample comes each minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a host that stays down, one that restarts, and another program
    interval: 1m
    input_series:
      - { series: 'up{job="ortsite", instance="a"}', values: 1 0x20 }
      - { series: 'up{job="ortsite", instance="b"}', values: 1 1 1 0 0 1x20 }
      - { series: 'up{job="node", instance="c"}', values: 0x20 }
    alert_rule_test:
      - { alertname: OrtsiteNotScraped, eval_time: 15m }
      - alertname: OrtsiteDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: ortsite, instance: a }
            exp_annotations: { summary: "a does not answer, or refuses Prometheus's key." }

  - name: no target at all
    interval: 1m
    input_series:
      - { series: 'up{job="node", instance="c"}', values: 1x20 }
    alert_rule_test:
      - alertname: OrtsiteNotScraped
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No job with ortsite in its name has a target. }

  - name: failures count over all hosts, but callers' mistakes and one short burst do not
    interval: 1m
    input_series:
      - { series: 'ortsite_requests_total{instance="a", model="m", version="1", status="200"}', values: 0+90x30 }
      - { series: 'ortsite_requests_total{instance="b", model="m", version="1", status="500"}', values: 0+10x30 }
      - { series: 'ortsite_requests_total{model="m", version="2", status="200"}', values: 0+80x30 }
      - { series: 'ortsite_requests_total{model="m", version="2", status="503"}', values: 0+10x30 }
      - { series: 'ortsite_requests_total{model="m", version="2", status="504"}', values: 0+10x30 }
      - { series: 'ortsite_requests_total{status="503"}', values: 0+10x30 }
      - { series: 'ortsite_requests_total{model="n", version="1", status="200"}', values: 0+10x30 }
      - { series: 'ortsite_requests_total{model="n", version="1", status="400"}', values: 0+50x30 }
      - { series: 'ortsite_requests_total{model="n", version="1", status="429"}', values: 0+50x30 }
      - { series: 'ortsite_requests_total{model="n", version="1", status="500"}', values: 1x17 500x12 }
      - { series: 'ortsite_requests_total{model="n", version="1", status="503"}', values: 0+1x30 }
    alert_rule_test:
      - alertname: OrtsiteServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, version: "1" }
            exp_annotations:
              summary: 10% of the calls to m/1 fail with 500. See the recent errors in the admin, and the log.
      - alertname: OrtsiteCallsNotServed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, version: "2" }
            exp_annotations:
              summary: 20% of the calls to m/2 get 503 or 504. See the recent errors in the admin.
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: 100% of the calls that reach no version get 503 or 504. See the recent errors in the admin.

  - name: a long wait, a short one, and a version with no calls
    interval: 1m
    input_series:
      - { series: 'ortsite_queue_seconds_total{model="m", version="1"}', values: 0+120x30 }
      - { series: 'ortsite_request_seconds_count{model="m", version="1"}', values: 0+60x30 }
      - { series: 'ortsite_queue_seconds_total{model="m", version="2"}', values: 0+120x30 }
      - { series: 'ortsite_request_seconds_count{model="m", version="2"}', values: 0+600x30 }
      - { series: 'ortsite_queue_seconds_total{model="m", version="3"}', values: 500x30 }
      - { series: 'ortsite_request_seconds_count{model="m", version="3"}', values: 5x30 }
    alert_rule_test:
      - alertname: OrtsiteLongQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, model: m, version: "1" }
            exp_annotations:
              summary: Calls to m/1 wait 2s on average. Add cores or hosts, or optimise the model.

  - name: a further failed load and a first one, but no old one, even on a host that is newly scraped
    interval: 1m
    input_series:
      - { series: 'ortsite_workers{instance="a"}', values: 2x60 }
      - { series: 'ortsite_load_failures_total{instance="a", model="m", version="1"}', values: 0x19 1x40 }
      - { series: 'ortsite_load_failures_total{instance="a", model="m", version="2"}', values: _x20 1x40 }
      - { series: 'ortsite_load_failures_total{instance="a", model="m", version="3"}', values: 4x60 }
      - { series: 'ortsite_workers{instance="b"}', values: _x20 2x40 }
      - { series: 'ortsite_load_failures_total{instance="b", model="m", version="3"}', values: _x20 4x40 }
    alert_rule_test:
      - alertname: OrtsiteLoadFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, model: m, version: "1" }
            exp_annotations: { summary: m/1 has failed to load on a. Its page in the admin says why. }
          - exp_labels: { severity: warning, instance: a, model: m, version: "2" }
            exp_annotations: { summary: m/2 has failed to load on a. Its page in the admin says why. }
      - { alertname: OrtsiteLoadFailed, eval_time: 45m }

  - name: the same unloads are too many for two workers, and not for sixteen
    interval: 1m
    input_series:
      - { series: 'ortsite_workers{instance="a"}', values: 2x40 }
      - { series: 'ortsite_evictions_total{instance="a", model="m", version="1"}', values: 0+2x40 }
      - { series: 'ortsite_evictions_total{instance="a", model="n", version="1"}', values: 0+2x40 }
      - { series: 'ortsite_workers{instance="b"}', values: 16x40 }
      - { series: 'ortsite_evictions_total{instance="b", model="m", version="1"}', values: 0+4x40 }
    alert_rule_test:
      - alertname: OrtsiteModelsDoNotFit
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Each worker on a unloads more than one model a minute. Give it more memory, or serve fewer versions.

  - name: a database that stays away, and one that restarts
    interval: 1m
    input_series:
      - { series: 'ortsite_database_age_seconds{instance="a"}', values: 1+60x10 }
      - { series: 'ortsite_database_age_seconds{instance="b"}', values: 1 1 1 1 45 1 }
    alert_rule_test:
      - alertname: OrtsiteDatabaseUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a cannot confirm changes with its database. It still serves, but may miss new releases and revoked keys.

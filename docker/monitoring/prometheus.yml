# See docs/watching.md. List each host itself, as a proxy would reach a different one each time.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ortsite
    authorization: { credentials_file: ortsite.key }
    static_configs:
      - targets: ["127.0.0.1:8000"]

# A Prometheus config for one proxy on the same machine. List every replica as a target.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: streamgauge
    static_configs:
      - targets: [127.0.0.1:9484]

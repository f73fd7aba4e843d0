# docker compose -f deploy/compose/compose.yaml up --build, and then open http://localhost:3000
#
# For traces too, put this before the command:
#   COMPOSE_PROFILES=traces OTLP_ENDPOINT=http://jaeger:4318
name: streamgauge

services:
  streamgauge:
    build: ../..
    # TO SWITCH TO REAL TRAFFIC: put your upstream in streamgauge.yaml, and swap these two lines.
    command: [demo, --listen, ":8484", --admin-listen, ":9484", "--otlp-endpoint=${OTLP_ENDPOINT:-}"]
    # command: [serve, --config, /etc/streamgauge/config.yaml, "--otlp-endpoint=${OTLP_ENDPOINT:-}"]
    volumes:
      - ./streamgauge.yaml:/etc/streamgauge/config.yaml:ro
    ports: ["127.0.0.1:8484:8484", "127.0.0.1:9484:9484"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    read_only: true
    cap_drop: [ALL]
    # Longer than drain_timeout.
    stop_grace_period: 11m

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage,native-histograms
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  # It keeps the traces in memory.
  jaeger:
    profiles: [traces]
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      # No login is needed to look, so the port is on loopback only.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamgauge.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/streamgauge.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/streamgauge.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/streamgauge.json:ro
    ports: ["127.0.0.1:3000:3000"]

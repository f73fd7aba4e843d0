listen: :8484
admin_listen: :9484
labels:
  team: {request_header: x-team}
exemplars: true
native_histograms: true
routes:
  - name: llm
    upstream: http://host.docker.internal:8000 # a model server on this machine
    slo: {ttft: 2s, max_gap: 5s}

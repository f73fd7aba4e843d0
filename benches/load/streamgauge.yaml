listen: LISTEN
admin_listen: ADMIN
request_log: log
max_models: 500
routes:
  - name: bench
    upstream: http://UPSTREAM
    slo: {ttft: 1s, tpot: 100ms, max_gap: 1s}
    #TLS ca_file: CERTIFICATE

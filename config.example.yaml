# Only `routes`, and each route's `name` and `upstream`, are required. docs/configuration.md has every key.
listen: 127.0.0.1:8484
admin_listen: 127.0.0.1:9484
request_log: stdout

routes:
  - name: vllm
    path_prefix: /vllm
    upstream: http://127.0.0.1:8000

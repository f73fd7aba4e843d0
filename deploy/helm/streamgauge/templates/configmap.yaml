apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamgauge.name" . }}
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "streamgauge.config" . | nindent 4 }}

{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamgauge.name" . }}-dashboard
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  streamgauge.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}

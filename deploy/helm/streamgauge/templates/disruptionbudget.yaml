apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "streamgauge.name" . }}
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "streamgauge.selector" . | nindent 6 }}

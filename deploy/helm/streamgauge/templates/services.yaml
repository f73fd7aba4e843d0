apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamgauge.name" . }}
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "streamgauge.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: {{ .Values.service.port }}, targetPort: proxy}
---
# Apart from the other, so that exposing the proxy does not expose the admin listener.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamgauge.name" . }}-admin
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A draining pod still has streams to report.
  publishNotReadyAddresses: true
  selector:
    {{- include "streamgauge.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9484, targetPort: admin}

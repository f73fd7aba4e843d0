{{- /* `helm upgrade --reuse-values` from an earlier chart has no `canary` at all. */}}
{{- if (.Values.canary).enabled }}
{{- $canary := .Values.canary }}
{{- $url := $canary.url | default (printf "http://%s:%d%s" (include "streamgauge.name" .) (int .Values.service.port) $canary.path) }}
{{- $args := list "probe" $url (print "--every=" $canary.every) (print "--model=" (required "canary.model must name a model" $canary.model)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "streamgauge.name" . }}-canary
  labels:
    {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Another name than the proxy's, so that its Services and its disruption budget leave this pod out.
  selector:
    matchLabels:
      app.kubernetes.io/name: streamgauge-canary
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamgauge-canary
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: canary
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ concat $args $canary.extraArgs | toJson }}
          env: {{ toJson $canary.env }}
          resources: {{ toJson $canary.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}

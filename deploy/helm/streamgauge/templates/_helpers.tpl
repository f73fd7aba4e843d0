{{/* It always holds "streamgauge", which the alerts look for in the job's name. */}}
{{- define "streamgauge.name" -}}
{{- if contains "streamgauge" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name | trunc 41 | trimSuffix "-" }}-streamgauge
{{- end -}}
{{- end }}

{{- define "streamgauge.selector" -}}
app.kubernetes.io/name: streamgauge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamgauge.labels" -}}
{{ include "streamgauge.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "streamgauge.config" -}}
{{- $timeout := printf "%ds" (int .Values.drain.timeoutSeconds) -}}
{{- $delay := printf "%ds" (int .Values.drain.delaySeconds) -}}
{{- $fixed := dict "listen" ":8484" "admin_listen" ":9484" "drain_timeout" $timeout "drain_delay" $delay -}}
{{ merge $fixed .Values.config | toYaml }}
{{- end }}

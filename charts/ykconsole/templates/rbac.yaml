{{- /*
What each component may do, in the whole cluster and in our namespace. Objects that we create under a fixed name
are created by server-side apply, the one way that `resourceNames` can limit. YuniKorn's two ConfigMaps are
granted by name and not by a Role, so that the chart installs before YuniKorn's namespace exists.
*/}}

{{- define "ykconsole.rules" }}
webhook:
  ClusterRole:
    - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
    - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
    - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
    - apiGroups: [""]
      resources: [configmaps]
      resourceNames: [yunikorn-defaults, yunikorn-configs]
      verbs: [list, watch]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations]
      resourceNames: [ykconsole, zz-ykconsole-handover]
      verbs: [get, list, watch, create, patch, update, delete]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [validatingwebhookconfigurations]
      resourceNames: [ykconsole]
      verbs: [get, list, watch, create, patch, update, delete]
    # The webhooks that ours stands down for.
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations]
      resourceNames:
        - yunikorn-admission-controller-mutations
        - clusterresourceoverrides.admission.autoscaling.openshift.io
      verbs: [list, watch]
    # This role owns the registrations, so that an uninstall takes them along.
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [clusterroles]
      resourceNames: [ykconsole-webhook]
      verbs: [get]
  Role:
    - {apiGroups: [""], resources: [configmaps], resourceNames: [ykconsole-policy], verbs: [get, list, watch]}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, patch, delete]}
    - apiGroups: [""]
      resources: [secrets]
      resourceNames: [ykconsole-webhook-ca]
      verbs: [get, list, watch, create, patch]
console:
  # To adopt a cluster.
  ClusterRole:
    - apiGroups: [""]
      resources: [configmaps]
      resourceNames: [yunikorn-defaults, yunikorn-configs]
      verbs: [get]
    - apiGroups: [operator.autoscaling.openshift.io]
      resources: [clusterresourceoverrides]
      resourceNames: [cluster]
      verbs: [get]
    - {apiGroups: [autoscaling.openshift.io], resources: [resourceoverrides], verbs: [list]}
worker:
  ClusterRole:
    - {apiGroups: [""], resources: [pods, namespaces, nodes, limitranges, resourcequotas], verbs: [list, watch]}
    - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
    - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
    - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [yunikorn-defaults], verbs: [get]}
    - {apiGroups: [""], resources: [configmaps], resourceNames: [yunikorn-configs], verbs: [get, create, patch]}
  Role:
    - {apiGroups: [""], resources: [configmaps], resourceNames: [ykconsole-policy], verbs: [get, create, patch]}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
{{- end }}

{{- range $component, $rulesByKind := include "ykconsole.rules" . | fromYaml }}
{{- /* A pod has one account, so a worker in the console's pod uses the console's. */}}
{{- $account := and (eq $component "worker") (not (include "ykconsole.external" $)) | ternary "console" $component }}
{{- if eq $account $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ykconsole.namespaced" (list $ $component) | nindent 2 }}
  {{- with ((get $.Values $component).serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $kind, $rules := $rulesByKind }}
{{- $metadata := include (eq $kind "Role" | ternary "ykconsole.namespaced" "ykconsole.metadata") (list $ $component) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: ykconsole-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: ykconsole-{{ $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}

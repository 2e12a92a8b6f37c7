apiVersion: v2
name: ykconsole
description: Console, REST API and admission webhook for Kubernetes clusters that run Apache YuniKorn
type: application
version: 0.1.0
appVersion: 0.1.0
# The registration needs matchConditions and CEL's optional values.
kubeVersion: ">=1.29.0-0"

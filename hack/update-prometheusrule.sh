#!/usr/bin/env bash
# Wraps the alert rules in a PrometheusRule, which kustomize cannot do.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../artifacts/components/monitoring"

cat >prometheusrule.yaml <<END
# Generated from rules.yaml by 'make generate'. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeconfig
  namespace: nodeconfig-system
  labels:
    app.kubernetes.io/part-of: nodeconfig
spec:
$(sed -E '/^ *(#|$)/d; s/^/  /' rules.yaml)
END

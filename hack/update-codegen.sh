#!/usr/bin/env bash
# Regenerates deep copies, clients, OpenAPI and CRDs from the types in apis/, and then
# the Helm chart's copy of the manifests.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

module=nodeconfig.dev/nodeconfig
groups=(nodeconfig/v1alpha1 config/v1alpha1 state/v1alpha1)
packages=("${groups[@]/#/$module/apis/}")
header=(--go-header-file /dev/null)

# into NAME sets the flags that send a generator's output to generated/NAME.
into() { output=("${header[@]}" --output-dir "generated/$1" --output-pkg "$module/generated/$1"); }

rm -rf generated artifacts/crds/*.nodeconfig.dev_*.yaml
go tool deepcopy-gen "${header[@]}" --output-file zz_generated.deepcopy.go "${packages[@]}"

meta=(k8s.io/apimachinery/pkg/{apis/meta/v1,runtime,version,api/resource})
into openapi
go tool openapi-gen "${output[@]}" --output-file zz_generated.openapi.go \
  --output-model-name-file zz_generated.model_name.go --report-filename /dev/null \
  "${meta[@]/#/--readonly-pkg=}" "${meta[@]}" "${packages[0]}"

into applyconfiguration
go tool applyconfiguration-gen "${output[@]}" "${packages[@]}"
into clientset
go tool client-gen "${output[@]}" --clientset-name versioned --input-base "$module/apis" "${groups[@]/#/--input=}" \
  --apply-configuration-package "$module/generated/applyconfiguration"
into listers
go tool lister-gen "${output[@]}" "${packages[@]}"
into informers
go tool informer-gen "${output[@]}" --versioned-clientset-package "$module/generated/clientset/versioned" \
  --listers-package "$module/generated/listers" "${packages[@]}"

go tool controller-gen crd paths=./apis/config/... paths=./apis/state/... output:crd:dir=artifacts/crds
go run ./hack/cmd/boundcrds artifacts/crds/*.nodeconfig.dev_*.yaml
hack/update-prometheusrule.sh
go run ./hack/cmd/genchart

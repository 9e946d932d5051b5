# `make help` lists the targets.
#
# build, run and test compile with the same flags as a bare `go test`, so all of
# them share Go's build cache. Only test-race and dist compile everything again.

.DEFAULT_GOAL := help

VERSION ?= $(shell hack/version.sh)
GOOS ?= $(shell go env GOOS)
GOARCH ?= $(shell go env GOARCH)
IMAGE ?= nodeconfig:dev
BUILDER ?= $(shell for tool in buildah podman docker; do command -v $$tool && break; done)
PACKAGES ?= ./...
OLDEST_KUBERNETES := 1.32
FUZZTIME ?= 2m
ARGS ?=

# Each end-to-end package runs a control plane, and two of those fill two cores.
TEST_FLAGS := -count=1 -p=2 -timeout=30m
# These trees need no control plane.
SHORT_PACKAGES := ./agent/... ./apis/... ./apiserver/... ./artifacts/... ./internal/... ./registry/... ./test/goapi ./test/imports
END_TO_END_PACKAGES = $(filter-out $(shell go list $(SHORT_PACKAGES)),$(shell go list $(PACKAGES)))
# render/expr is run through render: its own tests count allocations, which the race detector changes.
RACE_PACKAGES := ./apis/... ./apiserver/... ./registry/... \
	$(addprefix ./internal/,agent/... fleet/... nesting/... nodestate/... reconciler/... render render/meter tolerant/...)
GOTEST := hack/tool.sh gotestsum --format-hide-empty-pkg --
# test/harness links with the same flag.
STAMP := -X nodeconfig.dev/nodeconfig/internal/version.stamped=$(VERSION)
# apiserver/internal/serving explains the tag.
RELEASE_BUILD := CGO_ENABLED=0 GOARCH=$(GOARCH) go build -buildvcs=auto -trimpath -tags=http2legacy -ldflags='-s -w $(STAMP)'
# A kubelet looks for a short image name under docker.io, but buildah and podman would
# store it under localhost. IMAGE_NAME is the full name, which all of them read alike.
IMAGE_PREFIX := $(if $(findstring /,$(IMAGE)),$(firstword $(subst /, ,$(IMAGE))))
IMAGE_HAS_REGISTRY := $(findstring .,$(IMAGE_PREFIX))$(findstring :,$(IMAGE_PREFIX))$(filter localhost,$(IMAGE_PREFIX))
IMAGE_NAME := $(if $(IMAGE_HAS_REGISTRY),,docker.io/$(if $(IMAGE_PREFIX),,library/))$(IMAGE)
# For example linux/amd64,darwin/arm64. Setting GOOS or GOARCH chooses one platform too.
PLATFORMS ?= $(if $(filter-out file,$(origin GOOS) $(origin GOARCH)),$(GOOS)/$(GOARCH))

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build every program into bin/
	@echo "Building into bin/; the first build takes several minutes"
	go build -buildvcs=false -ldflags='$(STAMP)' -o bin/ ./cmd/... ./hack/...

.PHONY: run
run: build ## Run a control plane with nodes, agents and an example until Ctrl-C; flags go in ARGS
	@bin/sandbox --controllers --maintenance $(ARGS)

.PHONY: test
test: build ## Run the unit, property and end-to-end tests of PACKAGES, and list any left out
	@bin/sandbox --fetch-only >/dev/null
	$(GOTEST) $(TEST_FLAGS) $(ARGS) $(PACKAGES)

.PHONY: test-oldest
test-oldest: ## Run the end-to-end tests of PACKAGES on the oldest supported Kubernetes
	NODECONFIG_KUBERNETES_VERSION=$(OLDEST_KUBERNETES) $(MAKE) test \
		PACKAGES='$(or $(END_TO_END_PACKAGES),$(error PACKAGES has no end-to-end tests))'

.PHONY: test-short
test-short: ## Run the unit and property tests, which need no control plane
	$(GOTEST) -short -count=1 $(ARGS) $(SHORT_PACKAGES)

.PHONY: test-race
test-race: ## Test the concurrent packages under the race detector
	CGO_ENABLED=1 $(GOTEST) -race $(TEST_FLAGS) $(ARGS) $(RACE_PACKAGES)

.PHONY: test-nodes
test-nodes: ## Run the tests on emulated nodes, as root and alone; flags go in ARGS
	go test -tags=nodes -v -count=1 -timeout=3h ./test/nodes $(ARGS)

.PHONY: fuzz
fuzz: ## Run each fuzz test of PACKAGES for FUZZTIME
	hack/fuzz.sh $(FUZZTIME) $(PACKAGES)

.PHONY: bench
bench: build ## Compare computed configs with stored copies; flags go in ARGS
	bin/bench $(ARGS)

.PHONY: soak
soak: build ## Run rollouts under faults; flags go in ARGS
	bin/soak $(ARGS)

.PHONY: lint
lint: ## Run golangci-lint
	hack/tool.sh golangci-lint config verify
	hack/tool.sh golangci-lint run $(PACKAGES)

.PHONY: vet
vet: ## Run go vet
	go vet -tags=nodes,screenshots $(PACKAGES)

.PHONY: generate
generate: ## Regenerate deep copies, clients, OpenAPI, CRDs, the PrometheusRule and the chart
	hack/update-codegen.sh

.PHONY: verify
verify: ## Check that generated files and go.mod are up to date
	hack/verify-codegen.sh
	go mod tidy -diff

.PHONY: verify-api
verify-api: ## Compare the exported Go API with the last release; `make test` does too
	go test -count=1 ./test/goapi

.PHONY: dist
dist: ## Make a release in dist/: archives, images, the chart and checksums, for PLATFORMS or all
	env -u GOOS -u GOARCH go run ./hack/cmd/dist --version='$(VERSION)' --platforms='$(PLATFORMS)' $(ARGS)

.PHONY: image
image: ## Build the container image IMAGE with buildah, podman or docker
	@test -n "$(BUILDER)" || { echo "Install buildah, podman or docker, or set BUILDER" >&2; exit 1; }
	GOOS=linux $(RELEASE_BUILD) -o dist/image/bin/ ./cmd/nodeconfig-apiserver ./cmd/nodeconfig-agent
	$(BUILDER) build --platform linux/$(GOARCH) --file Dockerfile --tag $(IMAGE_NAME) dist/image

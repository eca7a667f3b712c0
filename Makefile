VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
ISO ?= testdata/sample/harvester-v1.8.0-amd64.iso
LISTEN ?= 127.0.0.1:8080
BENCH ?= .
FUZZTIME ?= 10m
TAGS := integration,cluster,bench,compat,upstream
RACE_PACKAGES := ./internal/... ./isotool/... ./repo/... ./preload/... ./server/... ./orchestrator/...
LDFLAGS = -s -w -X main.version=$(VERSION)

export UPGRADE_REPO_TOOLS ?= /var/tmp/upgrade-repo/tools
export PATH := $(UPGRADE_REPO_TOOLS)/bin:$(UPGRADE_REPO_TOOLS)/conda/bin:$(PATH):/usr/sbin
export CGO_ENABLED = 0

# The packages that have a test file with the given build tag.
packages-tagged = $$(grep -rl --include '*_test.go' '^//go:build.*$(1)' . | xargs dirname | sort -u)

.PHONY: help build run test test-all test-integration test-upstream compile-upstream test-race compat compat-api fuzz bench lint lint-upstream tools

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F':.*## ' '{printf "  %-17s %s\n", $$1, $$2}'

build: ## Build the programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

run: ## Serve ISO=path, or a small sample release
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/isotool
	bin/isotool serve '$(ISO)' --listen '$(LISTEN)'

test: ## Run the tests that need only Go
	go test ./...

test-all: test test-integration test-race ## Run test, test-integration and test-race (needs root)

test-integration: tools ## Run the suites that need real tools (needs root)
	go test -tags integration -p 2 -timeout 30m $(call packages-tagged,integration)

test-upstream: tools compile-upstream ## Run the manager and preflight beside Harvester's and Rancher's own code
	go test -tags upstream,integration -count 1 -p 2 -timeout 20m -run '^TestUpstream' $(call packages-tagged,upstream)

# Only tests run this program, so its 2,000 packages are compiled as cheaply as can be.
compile-upstream lint-upstream: export GOFLAGS += '-gcflags=all=-dwarf=false -N -l'
compile-upstream:
	go build -C upstream -ldflags '-s -w' -o '$(UPGRADE_REPO_TOOLS)/bin/upstream' .

test-race: ## Run the libraries' unit tests under the race detector
	CGO_ENABLED=1 go test -race -timeout 15m $(RACE_PACKAGES)

compat: tools ## Check that the tree keeps the promises of every release (needs root)
	go test -tags compat,integration -count 1 -timeout 20m ./internal/compat

compat-api: ## Check only the Go API against every release
	go test -tags compat -count 1 -timeout 20m -run '^TestGoAPI$$' ./internal/compat

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -rHo --include '*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file target; do \
		go test -tags integration -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$(dirname "$$file")" || exit; \
	done

bench: tools ## Measure against nginx, zstd, skopeo and ctr; BENCH=regexp picks rows (needs root)
	go test -tags bench -count 1 -timeout 3h -v -p 1 -run '$(BENCH)' ./cmd/isotool/bench ./cmd/upgrade-manager

# The linter's cache is keyed by content but holds absolute paths. Shared between checkouts, it
# looks for nolint comments in the wrong one.
lint lint-upstream: export GOLANGCI_LINT_CACHE = $(UPGRADE_REPO_TOOLS)/lint-cache$(CURDIR)
lint: ## Run go vet and golangci-lint on the main module
	.ci/install lint
	go vet -tags $(TAGS) ./...
	GOGC=400 GOMEMLIMIT=6GiB golangci-lint run --build-tags $(TAGS) ./...

# govet and staticcheck would analyze all of Harvester from source, which go vet does more cheaply.
lint-upstream: ## The same for the module in upstream/
	.ci/install lint
	go vet -C upstream .
	cd upstream && golangci-lint run --disable govet,staticcheck .

tools: ## Install what test-all, test-cluster and bench need
	.ci/install

-include deploy/deploy.mk

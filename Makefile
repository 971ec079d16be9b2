# `make demo`, `make test` and `make cross` need only Go, git and make. The other
# targets need the programs that tools/testbed/install.sh installs.

# With SLIPWAY_CORPUS naming a folder of real tags and changelog headings, the corpus tests run too.
TAGS := $(if $(SLIPWAY_CORPUS),corpus)
PUBLISH := ./releaser/internal/publish
CONCURRENT := ./releaser/internal/sandbox/... ./releaser/internal/httpx ./releaser/internal/oci ./releaser/internal/secret \
	$(addprefix $(PUBLISH)/,git github build target/... reconcile) \
	$(addprefix ./releaser/internal/cluster/,engine install installation fleet inject/...)
# Whole releases also test project, prepare and feedadmin. They are slow under the race detector, so these few run.
RACED_RELEASES := ConcurrentRunsOfOneTag|ConcurrentRunsOfDifferentTags|ConcurrentRunsAnnounceOnce|Jobs|Withdrawal

# The settings of a release build, so that all targets share one set of compiled packages.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false

.PHONY: build demo test race fuzz lint cross e2e bench docs generate

build:
	go build -o bin/ ./releaser/cmd/...

demo:
	go build -o bin/ ./releaser/cmd/slipway
	bin/slipway demo

# Vetting is left to `make lint`, since it analyses every dependency again for each set of flags.
TEST := test -vet=off

# The fault matrix runs from its own folder, where go test shows how many faults it tried.
test:
	go $(TEST) -tags '$(TAGS)' -timeout 30m -skip FaultMatrix ./...
	go -C releaser/internal/publish/release $(TEST) -timeout 30m -run FaultMatrix

RACE := CGO_ENABLED=1 go $(TEST) -race

race:
	$(RACE) $(CONCURRENT)
	$(RACE) -run '^Test($(RACED_RELEASES))$$' $(PUBLISH)/release

FUZZTIME := 1m

fuzz:
	tools/fuzz.sh $(FUZZTIME)

# A cache shared with other checkouts holds their paths, and once they are gone it cannot see their nolint comments.
lint:
	go mod tidy -diff
	GOLANGCI_LINT_CACHE='$(CURDIR)/bin/.lint-cache' golangci-lint run

# These programs are never run, so they are compiled without optimisation, which is quicker.
UNOPTIMISED := -gcflags='all=-N -l -dwarf=false'

cross: cross-darwin-arm64 cross-windows-amd64

cross-%: export GOOS = $(word 1,$(subst -, ,$*))
cross-%: export GOARCH = $(word 2,$(subst -, ,$*))
cross-%:
	go build $(UNOPTIMISED) -ldflags=-w -o bin/$*/ ./releaser/cmd/slipway ./releaser/cmd/kubectl-check_version
	go vet $(UNOPTIMISED) ./releaser/...

# Only the tests in files with the e2e tag; `make test` has the others.
E2E_FILES = $(shell grep -rl --include '*_test.go' '^//go:build e2e' ./releaser ./tools)
E2E_TESTS = $(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(E2E_FILES) | paste -sd '|' -)

e2e:
	tools/testbed/run.sh go $(TEST) -tags e2e -timeout 60m -count 1 -run '^($(E2E_TESTS))$$' $(sort $(dir $(E2E_FILES)))

bench:
	tools/bench/run.sh

# What follows from the types in releaser/api and those of slipway.yaml.
generate:
	go test ./releaser/schema -run SchemaIsCurrent -update
	go tool controller-gen object crd:allowDangerousTypes=true paths=./releaser/api/... output:crd:dir=charts/slipway-crds/crds

docs:
	go test ./releaser/internal/cli -run CommandReference -update

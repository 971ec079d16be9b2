# `make demo` and `make test` need only Go, git and make. The other targets
# need the programs that tools/testbed/install.sh installs.

# With SLIPWAY_CORPUS naming a folder of real tags and changelog headings, the corpus tests run too.
TAGS := $(if $(SLIPWAY_CORPUS),corpus)
CONCURRENT := ./releaser/internal/publish/flow ./releaser/internal/sandbox/... ./releaser/internal/httpx \
	./releaser/internal/oci ./releaser/internal/publish/git ./releaser/internal/publish/github

.PHONY: build demo test race lint e2e

build:
	go build -o bin/ ./releaser/cmd/...

demo: build
	bin/slipway demo

test:
	go test -tags '$(TAGS)' -timeout 30m ./...

race:
	go test -race $(CONCURRENT)

lint:
	go mod tidy -diff
	golangci-lint run

e2e:
	tools/testbed/run.sh go test -tags e2e -timeout 30m -count 1 ./...

.PHONY: build test demo bench lint

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

# make test TESTFLAGS=-race
test:
	go test -timeout 30m $(TESTFLAGS) ./...

# make demo DEMO=--stay keeps it running.
demo: build
	@go run ./examples/demo --postern bin/postern $(DEMO)

# Needs root on Linux. make bench BENCH=--help lists the options.
bench: build
	go run ./benchmarks/cmd/bench $(BENCH)

lint:
	golangci-lint run

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TARGET := $(shell rustc --print host-tuple)

# The cargo profile of the static binaries. `dev` builds sooner and runs slower.
PROFILE ?= release
BINARIES ?= zabra zabra-operator
BIN := $(or $(CARGO_TARGET_DIR),target)/$(TARGET)/$(patsubst dev,debug,$(PROFILE))
DIST := target/dist
# With the same features, the end-to-end tests share one build of their dependencies.
E2E := cargo test --locked -p zabra-e2e --all-features
KIND_TESTS := $(E2E) --test kind
KIND_THREADS ?= 3

.PHONY: help test lint test-rust

help:
	@sed -n 's/^## //p' Makefile

## test: everything that a change must pass
test:
	$(MAKE) lint
	$(MAKE) test-rust
	$(MAKE) test-loopback
	$(MAKE) test-faults
	$(MAKE) test-kind

## lint: run the formatters and linters
lint:
	scripts/lint

## test-rust: run the unit tests, the property tests and the simulators
test-rust:
	cargo test --locked --workspace

.PHONY: demo demo-clean kind-tools binaries images test-kind test-kind-long dist test-dist

## demo: run a three-member ensemble on the kind cluster "zabra"
demo: images
	e2e/kind/cluster up zabra $(BINARIES:%=%:$(VERSION))
	e2e/kind/demo

## demo-clean: delete that cluster
demo-clean:
	e2e/kind/cluster down zabra

kind-tools:
	e2e/kind/setup >/dev/null

# Cargo merges features over the packages named. Naming the same ones whichever
# binaries are wanted lets every caller share one build of the dependencies.
## binaries: build static binaries into target/<host>/<profile>
binaries:
	RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --profile $(PROFILE) --target $(TARGET) \
		-p zabra -p zabra-operator -p zabra-witness $(BINARIES:%=--bin %)

## images: build the images zabra and zabra-operator
images: kind-tools binaries
	set -e; for name in $(BINARIES); do \
		tar -c Dockerfile -C $(BIN) $(BINARIES) | docker build --quiet --target $$name --tag $$name:$(VERSION) -; \
	done

## dist: package a release in target/dist; REGISTRY is where install.yaml looks for the images
dist: images
	rm -rf $(DIST) && mkdir -p $(DIST)
	tar -czf $(DIST)/zabra-$(VERSION)-$(TARGET).tar.gz --owner 0 --group 0 --transform 's,^,zabra-$(VERSION)/,' \
		LICENSE README.md CHANGELOG.md ARCHITECTURE.md docs examples -C $(BIN) zabra
	docker save $(BINARIES:%=%:$(VERSION)) | gzip >$(DIST)/zabra-images-$(VERSION)-$(TARGET).tar.gz
	helm package charts/zabra-operator --destination $(DIST)
	kubectl create namespace zabra-system --dry-run=client --output yaml >$(DIST)/install.yaml
	helm template zabra-operator charts/zabra-operator --namespace zabra-system --include-crds \
		--set-string image.registry=$(REGISTRY) >>$(DIST)/install.yaml
	cd $(DIST) && sha256sum -- * >SHA256SUMS

## test-dist: install from that release and from git, outside the checkout, and use the result
test-dist: dist
	e2e/try-release $(DIST) $(VERSION)

## test-kind: run the core scenarios on a kind cluster of their own
test-kind: SCENARIOS ?= --skip long:: --skip upgrade::
## test-kind-long: run the other scenarios
test-kind-long: SCENARIOS ?= long:: --skip upgrade::
test-kind test-kind-long test-upgrade-kind:
	$(MAKE) images BINARIES="$(BINARIES) zabra-witness"
	$(KIND_TESTS) --no-run
	TAG=$(VERSION) EXTRA_IMAGES="$(EXTRA_IMAGES)" e2e/kind/with-cluster \
		$(KIND_TESTS) -- --test-threads $(KIND_THREADS) $(SCENARIOS)

.PHONY: generate
## generate: rewrite crds/ and docs/crd-reference.md from the operator's types
generate:
	ZABRA_GENERATE=1 cargo test --locked -p zabra-operator --test operator generated::

.PHONY: test-loopback test-loopback-long bench

## test-loopback: test real processes on 127.0.0.1, with Apache ZooKeeper as the reference
test-loopback: SKIP := --skip long:: --skip upgrade::
## test-loopback-long: import from ZooKeeper 3.4 to 3.8, and back up to S3; downloads 1 GB once
test-loopback-long: TESTS ?= long::
test-loopback-long: TOOLS := long
test-loopback test-loopback-long test-upgrade-loopback:
	e2e/install-tools $(TOOLS)
	$(MAKE) binaries BINARIES=zabra
	ZABRA=$(abspath $(BIN))/zabra $(E2E) --test loopback -- $(SKIP) $(TESTS)

## bench: compare with Apache ZooKeeper; BENCH=--help lists the options
bench:
	e2e/install-tools
	$(MAKE) binaries BINARIES=zabra
	ulimit -n $$(ulimit -Hn) && ZABRA=$(abspath $(BIN))/zabra cargo run --locked -q -p zabra-e2e --bin bench -- $(BENCH)

.PHONY: test-upgrade test-upgrade-loopback test-upgrade-kind released released-images

# The previous release. Its files and binaries go in RELEASED, where the tests expect them.
RELEASED_COMMIT := d73be038cd7b8fbfb09454f6e2ba5d1de9aa5480
RELEASED_TAG := 0.1.0-released
RELEASED := target/released

## test-upgrade: build the previous release, and roll ensembles forward from it and back
test-upgrade:
	$(MAKE) test-upgrade-loopback
	$(MAKE) test-upgrade-kind

test-upgrade-loopback: TESTS ?= upgrade::
test-upgrade-loopback: released

test-upgrade-kind: SCENARIOS ?= upgrade::
test-upgrade-kind: EXTRA_IMAGES := zabra:$(RELEASED_TAG) zabra-operator:$(RELEASED_TAG)
# A scenario may replace the cluster's one operator.
test-upgrade-kind: KIND_THREADS := 1
test-upgrade-kind: released-images

released:
	e2e/build-released $(RELEASED_COMMIT) $(RELEASED)

released-images: kind-tools released
	set -e; for name in zabra zabra-operator; do \
		tar -c -C $(RELEASED) Dockerfile -C bin zabra zabra-operator | \
			docker build --quiet --target $$name --tag $$name:$(RELEASED_TAG) -; \
	done

.PHONY: fuzz

## fuzz: fuzz each parser for FUZZ_SECONDS; FUZZ_TARGETS picks some
fuzz: FUZZ_SECONDS ?= 60
fuzz:
	fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

.PHONY: conformance

## conformance: run kazoo's, ZooKeeper's and Curator's own tests, ClickHouse and Flink; SUITES picks some
conformance: SUITES ?= kazoo java clickhouse flink
conformance:
	$(MAKE) binaries BINARIES=zabra
	set -e; for suite in $(SUITES); do ZK_SERVER_CMD="$(abspath $(BIN))/zabra serve" e2e/suites/$$suite-suite; done

.PHONY: test-faults

FAULT_TESTS := $(E2E) --test faults
## test-faults: five members in network namespaces, under faults; FAULT_SECONDS=1800 makes it a soak
test-faults:
	$(MAKE) binaries BINARIES=zabra
	$(FAULT_TESTS) --no-run
	ZABRA=$(abspath $(BIN))/zabra e2e/isolated $(FAULT_TESTS) --offline -- --nocapture

.PHONY: soak mutants

## soak: run the simulator on SEEDS seeds, starting at FROM
soak: SEEDS ?= 100000
soak: FROM ?= 0
soak:
	cargo run --locked --profile soak -p zabra-sim -- --from $(FROM) --count $(SEEDS) --keep-going --coverage

## mutants: plant known bugs in a scratch copy, and show that the simulator catches each
mutants:
	server/crates/sim/mutants/run

.PHONY: build run demo test lint generate

## The release binary, target/release/nfd-operator.
build:
	cargo build --release --locked

## Runs the operator on this machine, against the current kubectl context.
run:
	kubectl apply -k crds
	cargo run --locked

## Shows the operator on a throw-away cluster with simulated nodes. KEEP=1 leaves it up for kubectl.
demo:
	cargo build --locked -p nfd-operator -p nfd-test-cluster
	@$(or $(CARGO_TARGET_DIR),target)/debug/demo $(or $(CARGO_TARGET_DIR),target)/debug/nfd-operator

## Everything that CI runs.
test: lint
	cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

## Rewrites the generated files.
generate:
	cargo run --locked -p nfd-generator

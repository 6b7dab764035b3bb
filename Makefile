.PHONY: build run demo test lint generate

## The release binary, target/release/nfd-operator.
build:
	cargo build --release --locked

## Runs the operator on this machine, against the current kubectl context.
run:
	kubectl apply -k crds
	cargo run --locked

## Everything that CI runs.
test: lint
	cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

## Rewrites the generated files.
generate:
	cargo run --locked -p nfd-generator

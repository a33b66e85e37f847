PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install readers demo test lint bench gpu-wheels test-gpu bench-gpu

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/ugs demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other people's programs, which read the exports back in tests and benchmarks.
readers: tests/js/node_modules/.installed

tests/js/node_modules/.installed: tests/js/package.json
	.ci/system-packages
	cd tests/js && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

# The two processes share the cores, so their threads must not spin while they wait.
test: lint readers
	.ci/system-packages
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

# make bench [CAPTURE=folder] [OPENSPLAT=binary]
bench: install
	$(BIN)/python -m benchmarks $(if $(CAPTURE),--capture '$(CAPTURE)') $(if $(OPENSPLAT),--opensplat '$(OPENSPLAT)')

# Run this where there is a network, then copy the checkout with .whl/ to the GPU host.
GPU_PYTHON_VERSION ?= 3.12
gpu-wheels:
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --python-version $(GPU_PYTHON_VERSION) \
		--dest .whl --requirement .ci/gpu-wheels.txt

test-gpu:
	.ci/gpu test

# make bench-gpu [CAPTURE=folder] [DOWNSCALE=2]
bench-gpu:
	.ci/gpu bench $(if $(CAPTURE),--capture '$(CAPTURE)') $(if $(DOWNSCALE),--downscale $(DOWNSCALE))

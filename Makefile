PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
# A file's tests stay in one worker, because they share trained models and servers. Some mostly wait for
# a server, so three workers fill two cores.
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder
STORIES := tests/cluster/test_story.py tests/cluster/test_outage.py

.PHONY: help install demo test test-stories lint types test-image

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Create .venv with the pinned dependencies; the other targets do so when needed

demo: $(INSTALLED) ## Run the whole pipeline on drawn faces
	$(BIN)/facefit demo
	@echo "To put facefit on your PATH: source $(BIN)/activate"

test: $(INSTALLED) ## Run the tests; one whose server is not installed skips and says so
	$(BIN)/python -m compileall -q src components pipelines
	$(PYTEST) $(addprefix --ignore=,$(STORIES))

test-stories: $(INSTALLED) ## Run the two long tests of a model's life on real servers
	$(PYTEST) $(STORIES)

lint: $(INSTALLED) ## Check the style of all code
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow an editable install of three folders, so it checks a plain install.
types: $(INSTALLED) ## Check the types of the source
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/plain .
	cd build/plain && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p facefit

test-image: $(INSTALLED) ## Build the image and run the pipeline in containers; needs DOCKER_HOST
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -s tests/cluster/check_image.py

# A .venv of another Python is made again.
$(INSTALLED): requirements.txt pyproject.toml .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "facefit needs Python $$(cat .python-version): make PYTHON=/path/to/python $(MAKECMDGOALS)"; exit 1; }
	test -x $(BIN)/pip && test "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --disable-pip-version-check -r requirements.txt -e '.[dev]'
	touch $@

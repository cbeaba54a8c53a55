PYTHON ?= python3
BIN := .venv/bin
RUN := PYTHONPATH=training:engine $(BIN)/python
ENGINE := .venv/installed
QGIS := .qgis/bin/qgis_process
LLAMA := build/llama.cpp/build/bin/llama-server

.PHONY: setup demo test lint test-gpu test-llama test-install test-windows test-ltr bench bench-student bench-priority bench-scale package sample translation sample-student sample-evaluation
.DELETE_ON_ERROR:

setup: $(ENGINE) $(QGIS)

$(ENGINE): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(QGIS): tools/install_qgis.py tools/qgis-pins.txt | $(ENGINE)
	$(RUN) -m tools.install_qgis

$(LLAMA): | $(ENGINE)
	$(RUN) -m tools.build_llama

demo: setup
	$(RUN) -m tools.demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-gpu: $(ENGINE)
	$(BIN)/pytest --device cuda $(patsubst %,tests/model/test_%.py,loading decoding gpu_attention) tests/distill/test_train.py

test-llama: $(LLAMA)
	$(BIN)/pytest -m llama

test-install: setup
	$(BIN)/pytest -m install

# These two need root. They build a Debian system in build/.
test-windows: $(ENGINE)
	$(RUN) -m tools.check_windows

test-ltr: $(ENGINE)
	$(RUN) -m tools.check_ltr

lint: $(ENGINE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file tools/qt6/mypy.ini
	$(BIN)/lint-imports --no-cache

bench: $(ENGINE)
	$(RUN) -m benchmarks.audit_speed

bench-student: $(LLAMA)
	$(RUN) -m benchmarks.student_speed

bench-priority: $(ENGINE)
	$(RUN) -m benchmarks.priority

bench-scale: setup
	$(RUN) -m benchmarks.scale

# The sample corridor's photos and finished results, which the plugin ships.
sample: $(ENGINE)
	$(RUN) -m tools.sample

# Every text of the plugin, for translators: make translation LOCALE=bn
translation: setup
	$(RUN) -m tools.translation $(LOCALE)

# The plugin repository needs all three: make package EMAIL=… REPOSITORY=… TRACKER=…
package: $(ENGINE)
	$(RUN) -m tools.package --email='$(EMAIL)' --repository='$(REPOSITORY)' --tracker='$(TRACKER)'

# The sample student: drawn scenes, training, and its test figures. Training and prediction resume if stopped.
SCENES := build/scenes/records.jsonl
STUDENT := build/sample-student
SHIPPED := resources/sample-student
SCORED := build/sample-evaluation
PREDICT := $(BIN)/egarsa predict --device cpu --batch-size 25 --vision-cache build/vision-cache

$(SCENES): $(patsubst %,training/scenes/%.py,scene drawing corpus) | $(ENGINE)
	$(RUN) -m scenes.corpus $(@D)

$(STUDENT)/profile.json: training/sample.toml $(SCENES)
	if [ -e $@ ]; then rm -rf $(STUDENT) $(SCORED); fi
	$(BIN)/egarsa train training/sample.toml

sample-student: $(STUDENT)/profile.json
	$(PREDICT) $(SCENES) --model $(STUDENT) -o $(SCORED)/student.jsonl
	$(BIN)/egarsa evaluate $(SCENES) $(SCORED)/student.jsonl --save-quality $(STUDENT)
	mkdir -p $(SHIPPED)
	cp $(STUDENT)/profile.json $(STUDENT)/adapter_* $(SHIPPED)

sample-evaluation: $(SCENES)
	$(PREDICT) $(SCENES) --model $(SHIPPED) -o $(SCORED)/student.jsonl
	$(PREDICT) $(SCENES) --model HuggingFaceTB/SmolVLM-256M-Instruct --image-size 512 -o $(SCORED)/untrained.jsonl
	$(PREDICT) build/scenes/shuffled.jsonl --model $(SHIPPED) -o $(SCORED)/shuffled.jsonl
	$(PREDICT) $(SCENES) --model $(SHIPPED) --prompt training/reworded.txt -o $(SCORED)/reworded.jsonl
	$(BIN)/egarsa evaluate $(SCENES) $(patsubst %,$(SCORED)/%.jsonl,student untrained shuffled reworded) \
		--report $(SCORED)/report.html

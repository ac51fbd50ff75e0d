# The goals that set up their own packages and servers. The Makefile's header describes them.

# Debian's Python, which sees the python3-* packages, whatever is first on PATH.
PYTHON ?= /usr/bin/python3

PACKAGE_DIR ?= build
PG_CONFIGS ?= $(wildcard /usr/lib/postgresql/1[5-8]/bin/pg_config)

# Expanded only in recipes, by when pg_config is installed.
BUILD_DIR ?= build/$(word 2,$(shell $(PG_CONFIG) --version))
WITH_ENV = PG_CONFIG='$(shell command -v $(PG_CONFIG) | xargs realpath -s)' \
	BUILD_DIR='$(abspath $(BUILD_DIR))' \
	PYTHONPATH=scripts PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

# Starts a command that needs Citus.
IF_CITUS = test -f "$$($(PG_CONFIG) --sharedir)/extension/citus.control" || \
	{ echo 'Skipped: this server has no Citus. PG_CONFIG= names another.'; exit 0; };

.NOTPARALLEL:
.PHONY: $(DEV_GOALS) all install installcheck clean

test: packages-test build
	@$(WITH_ENV) $(PYTHON) scripts/run_tests.py $(TESTS)

test-all:
	@$(foreach config,$(PG_CONFIGS),$(MAKE) --no-print-directory test PG_CONFIG=$(config) &&) \
		test -n '$(PG_CONFIGS)'

test-upgrade: NEW_BUILD_DIR = build/$(word 2,$(shell $(NEW_PG_CONFIG) --version))
test-upgrade: NEW_COPT = $(COPT)
test-upgrade:
	@test -n '$(NEW_PG_CONFIG)' || { echo 'Name the newer server with NEW_PG_CONFIG=.'; false; }
	@COPT='$(NEW_COPT)' \
		$(MAKE) --no-print-directory build PG_CONFIG=$(NEW_PG_CONFIG) BUILD_DIR=$(NEW_BUILD_DIR)
	@NEW_BUILD_DIR='$(abspath $(NEW_BUILD_DIR))' \
		$(MAKE) --no-print-directory test TESTS=tests/operations/test_pg_upgrade.py

test-citus: packages-test
	@$(IF_CITUS) $(MAKE) --no-print-directory test TESTS='$(wildcard tests/citus/check_*.py)'

test-packages:
	@$(MAKE) --no-print-directory test TESTS=tests/tooling/check_packages.py

dist:
	@PACKAGE_DIR='$(abspath $(PACKAGE_DIR))' scripts/package.sh dist

deb: packages-deb build
	@$(WITH_ENV) PACKAGE_DIR='$(abspath $(PACKAGE_DIR))' scripts/package.sh deb

demo: packages-run build
	@$(WITH_ENV) $(PYTHON) scripts/demo.py

psql: packages-run build
	@$(WITH_ENV) $(PYTHON) scripts/psql.py

bench: packages-run build
	@$(WITH_ENV) $(PYTHON) -m bench $(BENCH_ARGS)

bench-quick: packages-run build
	@$(WITH_ENV) $(PYTHON) -m bench --rounds 2 --seconds 1 --scale 0.02 --capture trigger \
		--output '$(BUILD_DIR)/bench-quick' $(BENCH_ARGS)

bench-citus: packages-run build
	@$(IF_CITUS) $(WITH_ENV) $(PYTHON) -m bench.scale_out $(BENCH_ARGS)

soak: packages-run build
	@$(WITH_ENV) $(PYTHON) -m tests.soak.kill $(SOAK_ARGS)

soak-clients:
	@CLIENT_KILLS=50 SERVER_KILLS=10 \
		$(MAKE) --no-print-directory test TESTS=tests/operations/test_resuming_clients.py

soak-scale: packages-run build
	@$(WITH_ENV) $(PYTHON) -m tests.soak.scale $(SOAK_ARGS)

soak-tpcb: packages-run build
	@$(WITH_ENV) $(PYTHON) -m tests.soak.tpcb $(SOAK_ARGS)

cliffs: packages-run build
	@$(WITH_ENV) $(PYTHON) -m tests.soak.cliffs $(CLIFF_ARGS)

test-sanitized: packages-test packages-fuzz
	@$(WITH_ENV) scripts/sanitized.sh $(PYTHON) scripts/run_tests.py $(or $(TESTS),sql_tests specs)

FUZZ_TARGETS ?= mars3 statements chunk manifest block block_text
fuzz: packages-run packages-fuzz
	@$(foreach target,$(FUZZ_TARGETS),$(WITH_ENV) $(if $(filter mars3,$(target)),scripts/fuzz.sh, \
		scripts/sanitized.sh $(PYTHON) scripts/fuzz_server.py $(target)) $(FUZZ_ARGS) &&) true

sqlsmith: packages-run packages-smith build
	@$(WITH_ENV) $(PYTHON) scripts/smith.py $(SMITH_ARGS)

build: packages-build
	@$(WITH_ENV) scripts/build.sh

lint: packages-lint
	@$(WITH_ENV) PYTHON=$(PYTHON) scripts/lint.sh $(FILES)

format: packages-lint
	@clang-format -i $(filter %.c %.h,$(or $(FILES),$(wildcard src/*.* src/*/*.* src/*/*/*.*))) </dev/null

packages-%:
	@PG_CONFIG='$(PG_CONFIG)' scripts/install_packages.sh $*

# PGXS goals named together with one of the above, as in "make clean test".
all install installcheck clean:
	@$(MAKE) --no-print-directory $@

# streamext: a PGXS extension. Every target takes PG_CONFIG=/path/to/pg_config.
#
#   make && make install   build and install; takes DESTDIR=, and COPT=-Werror for strictness
#   make installcheck      sql_tests/ and specs/ against a running server that preloads streamext
#                          and has max_prepared_transactions > 0 and wal_level = logical
#
# These install missing Debian or Ubuntu packages, build out of tree, and run throwaway servers
# from a private copy of the installation. They touch no existing server.
#
#   make test              sql_tests/ (pg_regress), specs/ (isolation) and tests/ (pytest)
#   make test-all          that for each of PG_CONFIGS=, by default the installed Debian servers
#   make test-upgrade      pg_upgrade of every kind of stream, to the server of NEW_PG_CONFIG=
#   make test-sanitized    sql_tests/ and specs/, or TESTS=, under AddressSanitizer and UBSan
#   make test-citus        distributed streams on three nodes, if the server has Citus
#   make test-packages     the README's example from the archive, the package and a git clone
#   make dist, make deb    the source archive and the Debian package, in PACKAGE_DIR= (build/)
#   make demo              two streams following live writes
#   make bench             performance ratios; BENCH_ARGS=--help lists the options
#   make bench-quick       every measure on tiny tables: a check that they work, not figures
#   make bench-citus       how the work divides among 1, 2 and 4 nodes, if the server has Citus
#   make soak              kills the server 200 times under load; SOAK_ARGS=--help lists the options
#   make soak-clients      kills clients that resume by number 50 times, and the server 10 times
#   make soak-scale        500 streams in 5 databases for 30 minutes, then idle; takes SOAK_ARGS=
#   make soak-tpcb         streams under pgbench's TPC-B load; takes SOAK_ARGS=
#   make cliffs            searches random queries for cost cliffs; CLIFF_ARGS=--help has more
#   make fuzz              each of FUZZ_TARGETS= for two minutes; FUZZ_ARGS= go to libFuzzer
#   make sqlsmith          random SQL, compared with a stock server; SMITH_ARGS=--help has more
#   make psql              a psql prompt on a throwaway server
#   make build             only the out-of-tree build
#   make lint, make format all linters; clang-format in place. FILES= narrows either
#
# TESTS= picks files or folders (see docs/testing.md), and PYTEST_ADDOPTS= passes options to pytest:
#
#   make test TESTS=sql_tests/NAME.sql PG_CONFIG=/usr/lib/postgresql/18/bin/pg_config
#   make test TESTS=specs/NAME.spec
#   make test TESTS=tests/FOLDER/test_NAME.py PYTEST_ADDOPTS='-x -k WORD'
#
# CAPTURE=logical runs sql_tests/, specs/ and the random tests with logical capture as the default.
# Without TESTS=, they run once for each kind.
#
# pg_regress and the specs each run in one database that already has the extension, so a file
# drops what it creates. Output goes to BUILD_DIR, by default build/<server version>; runs at the
# same time need a BUILD_DIR= each.
#
#   output_regress/regression.diffs, output_regress/results/   pg_regress: diffs, actual output
#   output_iso/regression.diffs, output_iso/results/           the same for the specs
#   output_regress_logical/, output_iso_logical/               the same under logical capture
#   log/                                                       server logs

PG_CONFIG ?= pg_config
ROOT := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))

# These goals must start on a machine that has no PGXS yet.
DEV_GOALS = build test test-all test-upgrade test-packages dist deb demo bench fuzz psql lint format
DEV_GOALS += bench-quick soak soak-scale soak-tpcb test-sanitized sqlsmith test-citus bench-citus
DEV_GOALS += cliffs soak-clients
ifneq ($(filter $(DEV_GOALS),$(MAKECMDGOALS)),)
include $(ROOT)/scripts/dev.mk
else

files = $(sort $(patsubst $(ROOT)/%,%,$(wildcard $(addprefix $(ROOT)/,$(1)))))

EXTENSION = streamext
MODULE_big = streamext
OBJS := $(patsubst %.c,%.o,$(call files,src/*.c src/*/*.c src/*/*/*.c))
DATA := $(call files,sql/streamext--*.sql)
PG_CPPFLAGS = -I$(ROOT)/src -idirafter $(ROOT)/scripts/include
SHLIB_LINK = -lzstd

TEST_OPTS = --load-extension=streamext --encoding=UTF8 --no-locale
REGRESS := $(basename $(notdir $(call files,sql_tests/*.sql)))
REGRESS_OPTS = $(TEST_OPTS) --inputdir=output_regress --outputdir=output_regress
REGRESS_PREP = regress-links
ISOLATION := $(basename $(notdir $(call files,specs/*.spec)))
ISOLATION_OPTS = $(TEST_OPTS)
EXTRA_CLEAN = $(OBJS:.o=.d) output_regress build

# Nothing here gains from JIT inlining, and bitcode needs the very clang that built the server.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" names no PGXS: install the server's development files or set PG_CONFIG)
endif
include $(PGXS)

# These tests create ICU collations.
ifneq ($(with_icu),yes)
REGRESS := $(filter-out changed_collations equal_values,$(REGRESS))
endif

# A server built elsewhere, as conda's is, may name a compiler that this machine lacks, and a
# warning that only GCC 14 and later know.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

# GCC moves the two pointers of a Row argument into a vector register by way of the stack, which
# stalls the CPU and doubles the cost of comparing rows.  Loops are still vectorized.
override CFLAGS += -fno-tree-slp-vectorize

# At -O2 alone, GCC vectorizes no loop whose count it does not know.
$(filter src/mars3/decode.o src/mars3/vector/%,$(OBJS)): override CFLAGS += $(CFLAGS_VECTORIZE)

ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,--version-script=$(ROOT)/src/exports.map
$(shlib): $(ROOT)/src/exports.map
endif

# Out of tree, look up only sources: VPATH would also find the objects of an in-tree build.
VPATH =
vpath %.c $(ROOT)
vpath %.control $(ROOT)

$(OBJS): %.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)

# pg_regress wants its scripts in sql/, which here holds the extension's.
.PHONY: regress-links list-regress
regress-links:
	@mkdir -p output_regress
	@ln -sfn $(abspath $(ROOT)/sql_tests) output_regress/sql
	@ln -sfn $(abspath $(ROOT)/expected) output_regress/expected

list-regress:
	@echo $(REGRESS)

endif

# Builds the core and its tests without TensorFlow's libraries, for any compiler and flags.
# The Makefile's core-test, sanitize, fuzz and arm-test set OUT, CXX, EXTRA, RUN and HIGHWAY.

FLAGS := -std=c++17 -Wall -ffp-contract=off -I. -isystem $(HIGHWAY) -MMD $(EXTRA)
objects_of = $(patsubst %.cc,$(OUT)/%.o,$(wildcard $(1)))
TESTS := $(patsubst %.cc,%,$(wildcard tests/cc/*_test.cc))

.PHONY: test fuzz
.SECONDARY:

test: $(TESTS:%=run/%)
fuzz: fuzz/brackets fuzz/json fuzz/region fuzz/update

$(OUT)/%.o: %.cc
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -c $< -o $@

$(OUT)/tests/cc/%.bin: $(OUT)/tests/cc/%.o $(call objects_of,cc/core/*/*.cc tests/cc/highway_abort.cc)
	$(CXX) $(EXTRA) -pthread $^ -ldl -o $@

$(OUT)/brackets: $(call objects_of,$(patsubst %,cc/core/trees/%.cc,asides brackets forest one_tree))
$(OUT)/region $(OUT)/update: $(call objects_of,$(patsubst %,cc/core/%/*.cc,elementwise runtime simd))
$(OUT)/update: $(call objects_of,cc/core/optimizers/*.cc cc/core/random/*.cc)
$(OUT)/brackets $(OUT)/json $(OUT)/region $(OUT)/update: $(OUT)/%: $(OUT)/tests/fuzz/%.o $(OUT)/tests/cc/highway_abort.o
	$(CXX) $(EXTRA) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

# This target alone links TensorFlow, for protobuf's JSON lexer.
TENSORFLOW_ROOT := $(abspath $(HIGHWAY)/../../..)
$(OUT)/json: $(call objects_of,cc/kernels/trees/json_reader.cc \
	$(patsubst %,cc/core/trees/%.cc,asides brackets forest json_* one_tree))
$(OUT)/json: LIBRARIES := $(TENSORFLOW_ROOT)/libtensorflow_framework.so.2 -Wl,-rpath,$(TENSORFLOW_ROOT)
$(OUT)/cc/kernels/trees/json_reader.o: FLAGS += -DNDEBUG -isystem $(TENSORFLOW_ROOT)/include

run/%: $(OUT)/%.bin
	$(RUN) $<

fuzz/%: $(OUT)/%
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=600 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$<- $<.corpus tests/fuzz/seeds/$*

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)

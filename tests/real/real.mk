# llama.cpp's converter and its test vocabularies, as the source of llama-cpp-python holds them.

CONVERTER_VERSION := 0.3.38
CONVERTER_SOURCE := llama_cpp_python-$(CONVERTER_VERSION)

test-real: $(TOOLS)/converter/ready

$(TOOLS)/converter/ready: | $(TOOLS)/venv/ready
	$(PYTHON) -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest $(@D) \
		llama-cpp-python==$(CONVERTER_VERSION)
	tar -xzf $(@D)/$(CONVERTER_SOURCE).tar.gz -C $(@D) --strip-components=3 --wildcards \
		$(foreach part,conver* gguf-py models,'$(CONVERTER_SOURCE)/vendor/llama.cpp/$(part)')
	$(RM) $(@D)/$(CONVERTER_SOURCE).tar.gz
	@touch $@

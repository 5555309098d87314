#!/bin/sh
# Runs go with the compiler flags that the Makefile gives a CUDA build.
set -e
flags=$(make -s --no-print-directory --eval='cuda-env: ; $(info $(CUDA_ENV))' cuda-env)
eval "${flags:?the Makefile has no CUDA_ENV} go \"\$@\""
